package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) volumeCommand() *cobra.Command {
	volume := &cobra.Command{
		Use: "volume", Short: "List volumes, or declare one lost", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return report.BadInput("say what to do: volume list, lost or aside")
		},
	}
	volume.AddCommand(a.lostCommand(), &cobra.Command{
		Use: "list", Short: "List the volumes", Args: cobra.NoArgs,
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, _ []string) error {
			status, err := c.Status(cmd.Context())
			if err != nil {
				return err
			}
			return show(a, status.Volumes, printVolumes)
		}),
	}, &cobra.Command{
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
	})
	return volume
}

func (a *app) lostCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use: "lost NAME", Short: "Give up a volume for good, and list the files that this costs", Args: cobra.ExactArgs(1),
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			loss, err := c.Lose(cmd.Context(), args[0], force)
			if err != nil {
				return err
			}
			return show(a, loss, func(w io.Writer, loss report.Loss) {
				printCasualties(w, loss.Files)
				fmt.Fprintf(w, "Volume %s is lost. That cost %s, of which `mds recover` can bring back %d.\n",
					loss.Volume, count(len(loss.Files), "file"), inState(loss.Files, report.Recoverable))
			})
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "even if the volume is up")
	return cmd
}
