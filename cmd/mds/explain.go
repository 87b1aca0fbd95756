package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use: "explain PATH", Short: "Show which objectives apply, what they ask for and what is in the way", Args: cobra.ExactArgs(1),
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			path, err := namespacePath(cmd.Context(), c, args[0])
			if err != nil {
				return err
			}
			result, err := c.Explain(cmd.Context(), path)
			if err != nil {
				return err
			}
			return show(a, result, printExplanation)
		}),
	}
}

func printExplanation(w io.Writer, x report.Explanation) {
	x.Reason = "" // the tallies say it in full
	printWhere(w, x.Where)
	printMatches(w, x.Objectives, x.Files != nil)
	if !x.Until.IsZero() {
		fmt.Fprintln(w, "A condition flips at", x.Until.Format(time.RFC3339))
	}
	printTallies(w, "To do:", x.Steps, x.Files != nil)
	printTallies(w, "In the way:", x.Obstacles, x.Files != nil)
}

func printMatches(w io.Writer, matches []report.Match, many bool) {
	if len(matches) == 0 {
		fmt.Fprintln(w, "No objective applies.")
		return
	}
	fmt.Fprintln(w, "Objectives:")
	for _, m := range matches {
		state := "not met"
		switch {
		case m.Files == 0:
			state = "does not apply"
		case many:
			state = fmt.Sprintf("met by %d of %s", m.Met, count(m.Files, "file"))
		case m.Met > 0:
			state = "met"
		}
		asks := strings.Join(m.Asks, "; ")
		if m.When != "" {
			asks += "; when: " + m.When
		}
		fmt.Fprintf(w, "  %s\t%s\t%s\n", plain(m.Name), state, plain(asks))
	}
}

func printTallies(w io.Writer, heading string, tallies []report.Tally, many bool) {
	if len(tallies) > 0 {
		fmt.Fprintln(w, heading)
	}
	for _, t := range tallies {
		if fmt.Fprint(w, "  ", plain(t.Text)); many {
			fmt.Fprintf(w, " (%s, %s, such as %s)", count(t.Files, "file"), size(t.Bytes), plain(t.Example))
		}
		fmt.Fprintln(w)
	}
}

func (a *app) planCommand() *cobra.Command {
	return &cobra.Command{
		Use: "plan FILE", Short: "Show what an objectives file would move, and move nothing", Args: cobra.ExactArgs(1),
		Long: "Show what an objectives file would move, by source and target, and move nothing. It exits 1 if the copies do not fit.",
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			text, _, err := readObjectives(args[0])
			if err != nil {
				return err
			}
			result, err := c.Plan(cmd.Context(), args[0], text)
			if err != nil {
				return err
			}
			return met(result.Fits, show(a, result, printPlan))
		}),
	}
}

func printPlan(w io.Writer, p report.Plan) {
	printAll(w, "warning: ", p.Warnings)
	printMatches(w, p.Objectives, true)
	if len(p.Moves)+len(p.Drops) > 0 {
		fmt.Fprintln(w, "Moves:")
	}
	var copies, bytes int64
	for _, m := range p.Moves {
		copies, bytes = copies+m.Files, bytes+m.Bytes
		fmt.Fprintf(w, "  copy from %s to %s\t%s\t%s\n", m.From, m.To, count(m.Files, "file"), size(m.Bytes))
	}
	for _, d := range p.Drops {
		fmt.Fprintf(w, "  drop from %s\t%s\t%s\n", d.Volume, count(d.Files, "file"), size(d.Bytes))
	}
	printTallies(w, "In the way:", p.Obstacles, true)
	if p.Open > 0 {
		fmt.Fprintf(w, "Left out: %s open for writing.\n", count(p.Open, "file"))
	}
	if fmt.Fprintf(w, "It would make %s of %s in all", count(copies, "copy"), size(bytes)); p.Fits {
		fmt.Fprintln(w, "; everything fits.")
	} else {
		fmt.Fprintf(w, "; there is no room for %s more, of %s.\n", count(p.NoRoomFiles, "copy"), size(p.NoRoomBytes))
	}
}
