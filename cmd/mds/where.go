package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) whereCommand() *cobra.Command {
	return &cobra.Command{
		Use: "where PATH", Short: "Show a file's copies, or a folder's totals by volume", Args: cobra.ExactArgs(1),
		Example: "  mds where /ai/runs/7\n  mds where /mnt/ai/runs/7/model.bin --json",
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			path, err := namespacePath(cmd.Context(), c, args[0])
			if err != nil {
				return err
			}
			where, err := c.Where(cmd.Context(), path)
			if err != nil {
				return err
			}
			return show(a, where, printWhere)
		}),
	}
}

func printWhere(w io.Writer, where report.Where) {
	amount, aligned, safe := size(where.Size), "aligned", "safe"
	if where.Files != nil {
		amount = count(*where.Files, "file") + ", " + amount
	}
	if !where.Aligned {
		aligned = "not aligned"
	}
	switch {
	case where.Safe:
	case where.State == report.Complete && where.Files == nil:
		safe = "not safe"
	case where.State == report.Writing:
		safe = "not safe (being written)"
	default:
		safe = "not safe (" + where.State + ")"
	}
	fmt.Fprintf(w, "%s: %s, %s, %s\n", plain(where.Path), amount, aligned, safe)
	for _, c := range where.Copies {
		fmt.Fprintf(w, "  %s\t%s\t%s\n", c.Volume, c.Tier, c.State)
	}
	for _, t := range where.Volumes {
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n", t.Volume, t.Tier, count(t.Files, "file"), size(t.Bytes))
	}
	if where.Incomplete != "" {
		fmt.Fprintln(w, "Its set is incomplete:", plain(where.Incomplete))
	}
	if where.Reason != "" {
		fmt.Fprintln(w, "In the way:", plain(where.Reason))
	}
}
