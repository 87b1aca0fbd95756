package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) historyCommand() *cobra.Command {
	var last int
	cmd := &cobra.Command{
		Use: "history", Short: "Show who changed objectives, volumes and tokens", Args: cobra.NoArgs,
		Long: "Show who changed objectives, volumes and tokens, oldest first. The role and the address are known; the user is what the caller claims.",
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, _ []string) error {
			if last < 1 {
				return report.BadInput("--last must be at least 1, not %d", last)
			}
			events, err := c.History(cmd.Context(), last)
			if err != nil {
				return err
			}
			return show(a, events, printHistory)
		}),
	}
	cmd.Flags().IntVar(&last, "last", 50, "how many entries to show; the last 1,000 are kept")
	return cmd
}

func printHistory(w io.Writer, events []report.Event) {
	fmt.Fprintln(w, "TIME\tROLE\tUSER\tADDRESS\tOUTCOME\tWHAT")
	for _, e := range events {
		address, what := cmp.Or(e.Address, "-"), e.Action
		if e.For != "" {
			address += " for " + plain(e.For)
		}
		if e.Detail != "" {
			what += ": " + plain(e.Detail)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", moment(e.Time), cmp.Or(e.Role, "-"), plain(cmp.Or(e.User, "-")), address, e.Outcome, what)
	}
}
