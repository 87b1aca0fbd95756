package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Verify the metadata, and the volumes against it", Args: cobra.NoArgs,
		Long: "Verify the metadata, that every copy exists at its size, and that no object has leaked. It is exact while files are written and moved, repairs nothing, and exits 0 only if all is sound.",
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, _ []string) error {
			stop := watch(cmd.Context(), c.CheckProgress)
			result, err := c.Check(cmd.Context())
			if stop(); err != nil {
				return err
			}
			return met(result.Sound, show(a, result, printCheck))
		}),
	}
}

func printCheck(w io.Writer, c report.Check) {
	printAll(w, "", c.Faults)
	printAll(w, "note: ", c.Notes)
	verdict := "sound"
	if !c.Sound {
		verdict = count(c.FaultCount, "fault")
	}
	fmt.Fprintf(w, "Checked %s and %s: %s.\n", count(c.Files, "inode"), count(c.Copies, "copy"), verdict)
}

func (a *app) scrubCommand() *cobra.Command {
	return &cobra.Command{
		Use: "scrub [PATH]", Short: "Verify checksums, and have damaged copies replaced", Args: cobra.MaximumNArgs(1),
		Long: "Read every copy, or those under PATH, and verify its checksum. Damaged copies are marked, and replaced from a good one. It exits 1 if a file has no good copy, or a copy could not be read.",
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) (err error) {
			var path string
			if len(args) > 0 {
				if path, err = namespacePath(cmd.Context(), c, args[0]); err != nil {
					return err
				}
			}
			stop := watch(cmd.Context(), c.ScrubProgress)
			result, err := c.Scrub(cmd.Context(), path)
			if stop(); err != nil {
				return err
			}
			return met(result.Unread == 0 && inState(result.Damaged, report.Gone, report.Recoverable) == 0, show(a, result, printScrub))
		}),
	}
}

func printScrub(w io.Writer, s report.Scrub) {
	printCasualties(w, s.Damaged)
	printAll(w, "unread: ", s.Errors)
	fmt.Fprintf(w, "Read %s of %s, %s: %d damaged, %d unread, %d open; %s recorded.\n",
		count(s.Copies, "copy"), count(s.Files, "file"), size(s.Bytes), len(s.Damaged), s.Unread, s.Open, count(s.Recorded, "checksum"))
}
