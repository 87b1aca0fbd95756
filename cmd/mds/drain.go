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
	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/units"
)

// clearing is a pause or a drain.
type clearing struct {
	start, poll func(c *api.Client, ctx context.Context, selector string) (report.Clearance, error)
	// state and verdict finish the sentences for a clearance, and for one that is done.
	state   func(report.Clearance) string
	verdict string
}

func (a *app) pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pause SEL --for DURATION", Short: "Prepare volumes for a planned outage", Args: cobra.ExactArgs(1),
		Example: "  mds volume pause gpu07 --for 30m --wait && ssh gpu07 reboot",
	}
	length := cmd.Flags().String("for", "", "end the pause after this `duration`, such as 30m")
	cobra.CheckErr(cmd.MarkFlagRequired("for"))
	return a.withWait(cmd, "no file depends on paused volumes alone", clearing{
		start: func(c *api.Client, ctx context.Context, selector string) (report.Clearance, error) {
			return c.Pause(ctx, selector, *length)
		},
		poll:    (*api.Client).Pausing,
		state:   func(r report.Clearance) string { return "paused until " + r.PausedUntil.Format(time.RFC3339) },
		verdict: "No file depends on paused volumes alone.",
	})
}

func (a *app) drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "drain SEL", Short: "Move everything off volumes", Args: cobra.ExactArgs(1),
		Example: "  mds volume drain filer --wait && mds volume remove filer",
	}
	return a.withWait(cmd, "removal is safe", clearing{
		start: (*api.Client).Drain, poll: (*api.Client).Draining,
		state:   func(report.Clearance) string { return "draining" },
		verdict: "Nothing is left, and removal is safe.",
	})
}

func (a *app) withWait(cmd *cobra.Command, until string, how clearing) *cobra.Command {
	wait := cmd.Flags().Bool("wait", false, "wait until "+until)
	timeout := cmd.Flags().String("timeout", "", "with --wait, give up after this `duration` (default: never)")
	cmd.RunE = a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
		limit, err := time.Duration(math.MaxInt64/2), error(nil)
		if cmd.Flags().Changed("timeout") {
			if limit, err = units.Duration(*timeout); err != nil {
				return report.BadInput("--timeout: %w", err)
			} else if !*wait {
				return report.BadInput("--timeout needs --wait")
			}
		}
		deadline := time.Now().Add(limit)
		result, err := how.start(c, cmd.Context(), args[0])
		if err == nil && *wait {
			result, err = awaitClearance(cmd.Context(), result, deadline, func(ctx context.Context) (report.Clearance, error) {
				return how.poll(c, ctx, args[0])
			})
		}
		if err != nil {
			return err
		}
		return met(result.Done || !*wait, show(a, result, how.print))
	})
	return cmd
}

func (how clearing) print(w io.Writer, r report.Clearance) {
	printHoldups(w, r.Left)
	switch {
	case r.Ended != "":
		fmt.Fprintf(w, "Stopped: %s.\n", r.Ended)
	case r.Done:
		fmt.Fprintf(w, "%s %s. %s\n", are(r.Volumes), how.state(r), how.verdict)
	default:
		fmt.Fprintf(w, "%s %s, and still needed by %s.\n", are(r.Volumes), how.state(r), remainder(r.Left))
	}
}

// awaitClearance outlasts a restart of the mds. At the deadline it returns the last answer.
func awaitClearance(ctx context.Context, last report.Clearance, deadline time.Time,
	poll func(context.Context) (report.Clearance, error),
) (report.Clearance, error) {
	const firstGap, lastGap, lastAnswer = 20 * time.Millisecond, time.Second, 10 * time.Second
	asking, cancel := context.WithDeadline(ctx, deadline.Add(lastAnswer))
	defer cancel()
	progress := cli.NewProgress(os.Stderr)
	defer progress.Done()
	var total int64
	var failure error
	for gap := firstGap; !last.Done && last.Ended == "" && time.Now().Before(deadline); gap = min(2*gap, lastGap) {
		total = max(total, last.Left.Bytes)
		progress.Update(total-last.Left.Bytes, total, waitingFor(last.Left, failure))
		select {
		case <-time.After(min(gap, time.Until(deadline))):
		case <-ctx.Done():
			return last, errors.New("interrupted; the volumes stay closed until `mds volume resume`, or the end of their pause")
		}
		next, err := poll(asking)
		if failure = err; err == nil {
			last = next
		} else if report.IsBadInput(err) || errors.Is(err, job.ErrDenied) {
			break
		}
	}
	return last, failure
}

func waitingFor(left report.Remainder, failure error) string {
	text := remainder(left) + " left"
	switch {
	case failure != nil:
		return text + "; " + failure.Error()
	case len(left.Examples) > 0:
		return fmt.Sprintf("%s; %s: %s", text, left.Examples[0].Path, left.Examples[0].Reason)
	}
	return text
}
