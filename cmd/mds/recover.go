package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

func inState(files []report.Casualty, states ...string) (n int) {
	for _, f := range files {
		if slices.Contains(states, f.State) {
			n++
		}
	}
	return n
}

func printCasualties(w io.Writer, files []report.Casualty) {
	for _, f := range files {
		fmt.Fprintf(w, "%s\t%s", f.State, plain(f.Path))
		if f.Kept != nil {
			fmt.Fprintf(w, " (last safe version: %s, written %s)", size(f.Kept.Size), f.Kept.Mtime.Format(time.RFC3339))
		}
		if f.Detail != "" {
			fmt.Fprintf(w, ": %s", f.Detail)
		}
		fmt.Fprintln(w)
	}
}

func (a *app) recoverCommand() *cobra.Command {
	var list, force bool
	cmd := &cobra.Command{
		Use: "recover PATH", Short: "Bring back the last safe version of a lost file, or of those in a folder", Args: cobra.ExactArgs(1),
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			path, err := namespacePath(cmd.Context(), c, args[0])
			var result report.Recovery
			switch {
			case err != nil:
			case list:
				result, err = c.Recoverable(cmd.Context(), path)
			default:
				result, err = c.Recover(cmd.Context(), path, force)
			}
			if err != nil {
				return err
			}
			done := inState(result.Files, report.Recovered) > 0 && inState(result.Files, report.Gone, report.Recoverable) == 0
			return met(list || done, show(a, result, printRecovery))
		}),
	}
	cmd.Flags().BoolVar(&list, "list", false, "only show what can be brought back")
	cmd.Flags().BoolVar(&force, "force", false, "also discard current versions that still have a good copy")
	return cmd
}

func printRecovery(w io.Writer, r report.Recovery) {
	printCasualties(w, r.Files)
	if len(r.Files) == 0 {
		fmt.Fprintf(w, "Nothing in %s is lost or has an older version.\n", plain(r.Path))
	}
	if inState(r.Files, report.Intact) > 0 {
		fmt.Fprintln(w, "An intact file's current version still has a good copy; only --force discards it.")
	}
}
