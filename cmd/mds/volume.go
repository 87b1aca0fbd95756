package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) volumeCommand() *cobra.Command {
	volume := &cobra.Command{Use: "volume", Short: "List, add, pause, drain, replace and remove volumes"}
	volume.AddCommand(a.listCommand(), a.addCommand())
	for _, cmd := range []*cobra.Command{a.pauseCommand(), a.resumeCommand(), a.drainCommand(), a.lostCommand(), a.replaceCommand(), a.removeCommand()} {
		cmd.Long = cmd.Short + ". SEL is a volume, a host, a tier, a label (rack=a) or a host list (gpu[01-08])."
		volume.AddCommand(cmd)
	}
	volume.AddCommand(a.asideCommand())
	return volume
}

func (a *app) listCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the volumes", Args: cobra.NoArgs,
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, _ []string) error {
			status, err := c.Status(cmd.Context())
			if err != nil {
				return err
			}
			return show(a, status.Volumes, printVolumes)
		}),
	}
}

func (a *app) asideCommand() *cobra.Command {
	return &cobra.Command{
		Use: "aside", Short: "List the objects that a restore has set aside", Args: cobra.NoArgs,
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, _ []string) error {
			all, err := c.Aside(cmd.Context())
			if err != nil {
				return err
			}
			return show(a, all, func(w io.Writer, all []report.Aside) {
				for _, aside := range all {
					printAll(w, aside.Volume+"\t", aside.Objects)
				}
			})
		}),
	}
}

func (a *app) lostCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use: "lost SEL", Short: "Give up volumes for good, and list the files that this costs", Args: cobra.ExactArgs(1),
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			loss, err := c.Lose(cmd.Context(), args[0], force)
			if err != nil {
				return err
			}
			return show(a, loss, func(w io.Writer, loss report.Loss) {
				printCasualties(w, loss.Files)
				fmt.Fprintf(w, "%s lost. That cost %s, of which `mds recover` can bring back %d.\n",
					are(loss.Volumes), count(len(loss.Files), "file"), inState(loss.Files, report.Recoverable))
				printDamage(w, loss.Sets)
			})
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "even if a volume is up")
	return cmd
}

// are starts a sentence about some volumes.
func are(volumes []string) string {
	const most = 8
	switch {
	case len(volumes) == 1:
		return "Volume " + volumes[0] + " is"
	case len(volumes) > most:
		return fmt.Sprintf("Volumes %s and %d more are", strings.Join(volumes[:most-1], ", "), len(volumes)-most+1)
	}
	return "Volumes " + strings.Join(volumes, ", ") + " are"
}

// changing returns the body of a command that changes volumes. The advice follows a refusal.
func (a *app) changing(change func(*api.Client, context.Context, string) (report.Change, error), outcome, advice string) func(*cobra.Command, []string) error {
	return a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
		result, err := change(c, cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return met(result.Done, show(a, result, func(w io.Writer, r report.Change) {
			if r.Left != nil {
				printHoldups(w, *r.Left)
				fmt.Fprintf(w, "%s not %s, for the sake of %s. %s\n", are(r.Volumes), outcome, remainder(*r.Left), advice)
			} else {
				fmt.Fprintf(w, "%s %s.\n", are(r.Volumes), outcome)
			}
			printAll(w, "note: ", r.Notes)
		}))
	})
}

func remainder(left report.Remainder) string {
	return fmt.Sprintf("%s (%s)", count(left.Files, "file"), size(left.Bytes))
}

func printHoldups(w io.Writer, left report.Remainder) {
	for _, h := range left.Examples {
		fmt.Fprintf(w, "%s: %s\n", plain(h.Path), plain(h.Reason))
	}
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "resume SEL", Short: "End a pause, or cancel a drain", Args: cobra.ExactArgs(1),
		RunE: a.changing((*api.Client).Resume, "resumed", ""),
	}
}

func (a *app) removeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "remove SEL", Short: "Take volumes out for good, unless a sole copy is there", Args: cobra.ExactArgs(1),
		RunE: a.changing((*api.Client).RemoveVolumes, "removed", "Run `mds volume drain` first."),
	}
}

func (a *app) replaceCommand() *cobra.Command {
	return &cobra.Command{
		Use: "replace SEL", Short: "Take in a new, empty disk under an old name", Args: cobra.ExactArgs(1),
		RunE: a.changing((*api.Client).Replace, "replaced", "Drain the old disk first, or give it up with `mds volume lost`."),
	}
}
