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
