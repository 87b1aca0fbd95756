package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) handoverCommand() *cobra.Command {
	var machine string
	cmd := &cobra.Command{
		Use: "handover", Short: "Have a standby take over, while the shares are in use", Args: cobra.NoArgs,
		Long: "Have the owner of main, or of --group, stop in good order and leave its shares and its address to a standby. It then stands by itself. " +
			"Clients reclaim their opens and locks. The command returns once the new owner answers, and exits 1 if that is not the one chosen.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if machine == "" && cmd.Flags().Changed("to") {
				return report.BadInput("--to is empty; name a machine, or leave it out")
			}
			c, err := a.client()
			if err != nil {
				return err
			}
			h, err := handOver(cmd.Context(), c, cmp.Or(a.group, config.MainGroup), machine)
			if err != nil {
				return err
			}
			return show(a, h, func(w io.Writer, h report.Handover) {
				fmt.Fprintf(w, "%s has taken over the group %s from %s.\n", plain(h.To), plain(h.Group), plain(h.From))
			})
		},
	}
	cmd.Flags().StringVar(&machine, "to", "", "the `machine` of the standby, as mds status names it (default: any)")
	return cmd
}

// handOver returns once the next owner answers.
func handOver(ctx context.Context, c *api.Client, group, machine string) (report.Handover, error) {
	const (
		patience = 3 * time.Minute // each of the two hooks has one
		attempt  = 2 * time.Second // a call to an address that is moving may get no answer
	)
	h, err := c.Handover(ctx, group, machine)
	if err != nil {
		return h, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; ctx.Err() == nil; nap.Sleep(ctx, attempt/20) {
		call, cancel := context.WithTimeout(ctx, attempt)
		now, failure := c.Seating(call, group)
		cancel()
		switch {
		case failure != nil || now.Epoch <= h.Epoch:
			err = cmp.Or(failure, fmt.Errorf("%q is still stopping", h.From))
		case now.Owner != h.To:
			return h, fmt.Errorf("%q did not take over, and %q serves the group %s; see the log of the first", h.To, now.Owner, group)
		default:
			return h, nil
		}
	}
	return h, fmt.Errorf("the handover to %q has begun, but no new owner has answered: %w", h.To, cmp.Or(err, ctx.Err()))
}
