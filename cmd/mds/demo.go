package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/demo"
	"github.com/terracefs/terrace/internal/doctor"
)

// demoPeriod is the time between the checkpoints of a demo that is kept running.
const demoPeriod = 10 * time.Second

func (a *app) demoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use: "demo", Short: "Watch checkpoints be written, protected and tiered, and survive the loss of a host", Args: cobra.NoArgs,
		Long: "Run a small cluster on loopback, and watch checkpoints be written, protected and tiered, and survive the loss of a host. " +
			"It needs no root and no mount, and reads no configuration. It uses up to 400 MiB in a temporary folder, which it removes.",
		RunE: func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context(), keep) },
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "then keep the cluster and its job running until Ctrl-C, to look at the dashboard")
	return cmd
}

func (a *app) demo(ctx context.Context, keep bool) error {
	// Left to themselves, a closed terminal and `mds demo | head` would leave the folder behind.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE)

	var story io.Writer = os.Stdout
	if a.json {
		story = io.Discard
	}
	d := demo.New(story)
	summary, err := d.Play(ctx)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if err != nil {
		return errors.Join(err, d.Close())
	}
	if !keep {
		if err := d.Close(); err != nil {
			return err
		}
		summary.Config, summary.Dashboard = "", ""
		return show(a, summary, printDemoEnd)
	}
	if err = show(a, summary, printDemoKept); err == nil {
		err = d.Train(ctx, demoPeriod)
	}
	return errors.Join(err, d.Close())
}

func printDemoEnd(w io.Writer, _ demo.Summary) {
	fmt.Fprint(w, "\nThe cluster has stopped, and its folder is removed. Next:\n\n")
	fmt.Fprintln(w, "   mds demo --keep\tthe same, left running, with its dashboard")
	fmt.Fprintln(w, "   mds init\ta configuration of your own")
}

func printDemoKept(w io.Writer, s demo.Summary) {
	fmt.Fprintf(w, "\nThe job goes on, with a checkpoint every %s. Its dashboard is at\n\n   %s\n\n", demoPeriod, s.Dashboard)
	fmt.Fprintf(w, "In another terminal, try:\n\n   export TERRACE_CONFIG=%s\n", doctor.Quote(s.Config))
	fmt.Fprint(w, "   mds status\n   mds ls -l /ai/run\n   mds explain /ai/run\n\nCtrl-C stops the cluster and removes its folder.\n")
}
