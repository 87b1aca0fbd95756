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
	var list, force, discard bool
	cmd := &cobra.Command{
		Use: "recover PATH", Short: "Bring back the last safe version of lost files, or a deleted checkpoint", Args: cobra.ExactArgs(1),
		Long:    "Bring back the last safe version of the lost files under PATH, or a checkpoint that was deleted before the next was safe. It exits 1 if nothing came back, or something is still lost.",
		Example: "  mds recover /ai/runs/7 --list\n  mds recover /ai/runs/7/checkpoint-900",
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			path, err := namespacePath(cmd.Context(), c, args[0])
			var result report.Recovery
			switch {
			case err != nil:
			case list:
				result, err = c.Recoverable(cmd.Context(), path)
			case discard:
				result, err = c.Discard(cmd.Context(), path)
			default:
				result, err = c.Recover(cmd.Context(), path, force)
			}
			if err != nil {
				return err
			}
			return met(list || discard || recovered(result), show(a, result, func(w io.Writer, r report.Recovery) { printRecovery(w, r, discard) }))
		}),
	}
	cmd.Flags().BoolVar(&list, "list", false, "only show what can be brought back")
	cmd.Flags().BoolVar(&force, "force", false, "also discard current versions that still have a good copy")
	cmd.Flags().BoolVar(&discard, "discard", false, "give up the deleted checkpoints, to free their room")
	cmd.MarkFlagsMutuallyExclusive("list", "force", "discard")
	return cmd
}

// recovered reports whether a whole set has come back, or else some files with none left lost.
func recovered(r report.Recovery) bool {
	return slices.ContainsFunc(r.Sets, func(s report.Set) bool { return s.Done && s.Lost == 0 && s.Missing == nil }) ||
		inState(r.Files, report.Recovered) > 0 && inState(r.Files, report.Gone, report.Recoverable) == 0
}

func describeSet(s report.Set) string {
	return fmt.Sprintf("%s (%s, %s, written %s)", plain(s.Path), count(s.Files, "file"), size(s.Size), s.Written.Format(time.RFC3339))
}

func printDamage(w io.Writer, all []report.Damage) {
	for _, d := range all {
		for _, s := range d.Damaged {
			fmt.Fprintf(w, "Damaged set: %s has lost %d of its %s.\n", plain(s.Path), s.Lost, count(s.Files, "file"))
		}
		switch whole := d.NewestWhole; {
		case whole == nil:
			fmt.Fprintf(w, "No set in %s is whole.\n", plain(d.Folder))
		case whole.Deleted.IsZero():
			fmt.Fprintf(w, "Newest whole set: %s.\n", describeSet(*whole))
		default:
			fmt.Fprintf(w, "Newest whole set: %s. It was deleted; `mds recover` with that path brings it back.\n", describeSet(*whole))
		}
	}
}

func printRecovery(w io.Writer, r report.Recovery, discarded bool) {
	printCasualties(w, r.Files)
	for _, s := range r.Sets {
		state := "deleted"
		if s.Done && discarded {
			state = "discarded"
		} else if s.Done {
			state = report.Recovered
		}
		fmt.Fprintf(w, "%s\t%s\n", state, describeSet(s))
		if s.Error != "" {
			fmt.Fprintf(w, "\tnot recovered: %s\n", plain(s.Error))
		}
		printAll(w, report.Gone+"\t", s.Missing)
	}
	if len(r.Files)+len(r.Sets) == 0 {
		fmt.Fprintf(w, "Nothing in %s is lost or has an older version.\n", plain(r.Path))
	}
	if inState(r.Files, report.Intact) > 0 {
		fmt.Fprintln(w, "An intact file's current version still has a good copy; only --force discards it.")
	}
}
