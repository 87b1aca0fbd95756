package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/units"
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

func (a *app) waitCommand() *cobra.Command {
	var safe bool
	var timeout string
	cmd := &cobra.Command{
		Use: "wait PATH", Short: "Wait until all under a path is aligned, or safe", Args: cobra.ExactArgs(1),
		Example: "  mds wait /ai/runs/7/checkpoint-900 --safe --timeout 10m",
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			limit, err := time.Duration(math.MaxInt64/2), error(nil)
			if cmd.Flags().Changed("timeout") {
				if limit, err = units.Duration(timeout); err != nil {
					return report.BadInput("--timeout: %w", err)
				}
			}
			result, err := wait(cmd.Context(), c, args[0], safe, time.Now().Add(limit))
			if err != nil {
				return err
			}
			return met(result.Met, show(a, result, func(w io.Writer, r report.Wait) { printWait(w, r, safe) }))
		}),
	}
	cmd.Flags().BoolVar(&safe, "safe", false, "wait until it would survive the loss of any one NVMe host")
	cmd.Flags().StringVar(&timeout, "timeout", "", "give up after this `duration`, such as 10m; 0s looks once (default: never)")
	return cmd
}

func printWait(w io.Writer, r report.Wait, safe bool) {
	goal := "aligned"
	if safe {
		goal = "safe"
	}
	if r.Met {
		fmt.Fprintf(w, "%s is %s.\n", plain(r.Path), goal)
	} else {
		fmt.Fprintf(w, "Timed out: %s is not %s: %s\n", plain(r.Path), goal, plain(r.Reason))
	}
}

// wait asks again and again, so that it outlasts a restart of the mds, and says what it waits for.
func wait(ctx context.Context, c *api.Client, path string, safe bool, deadline time.Time) (report.Wait, error) {
	const poll, retry, lastAnswer = 5 * time.Second, 250 * time.Millisecond, 10 * time.Second
	asking, cancel := context.WithDeadline(ctx, deadline.Add(lastAnswer))
	defer cancel()
	for said := ""; ; {
		var result report.Wait
		resolved, err := namespacePath(asking, c, path)
		if err == nil {
			result, err = c.Wait(asking, resolved, safe, min(max(time.Until(deadline)+time.Millisecond, 0), poll))
		}
		switch {
		case ctx.Err() != nil:
			return result, errors.New("interrupted")
		case report.IsBadInput(err), errors.Is(err, job.ErrDenied):
			return result, err
		case err != nil:
			result = report.Wait{Path: report.Path(path), Reason: err.Error()}
			time.Sleep(min(retry, time.Until(deadline)))
		}
		if result.Met || !time.Now().Before(deadline) {
			return result, nil
		}
		if result.Reason != said {
			said = result.Reason
			fmt.Fprintln(os.Stderr, "waiting:", plain(said))
		}
	}
}
