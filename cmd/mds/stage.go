package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/units"
)

type stageFlags struct {
	request    report.StageRequest
	timeout    string
	wait, list bool
}

func (a *app) stageCommand() *cobra.Command {
	var f stageFlags
	cmd := &cobra.Command{
		Use: "stage PATH --on SEL --for DURATION", Short: "Keep a path on a job's hosts for a time", Args: cobra.MaximumNArgs(1),
		Long:    "Keep a path on some volumes for one job. It exits 1 at once, and changes nothing, if the path does not fit there.",
		Example: "  mds stage /ai/datasets/coco --on 'gpu[01-08]' --for 12h --name job-4711 --wait",
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			switch {
			case f == (stageFlags{list: true}) && len(args) == 0:
				all, err := c.Stagings(cmd.Context())
				if err != nil {
					return err
				}
				return show(a, all, printStagings)
			case f.list || len(args) == 0 || f.request.On == "" || f.request.For == "":
				return report.BadInput("give a PATH, --on and --for, or else only --list")
			case f.timeout != "" && !f.wait:
				return report.BadInput("--timeout needs --wait")
			}
			return a.stage(cmd.Context(), c, args[0], f)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.request.On, "on", "", "a `selector`, such as gpu[01-08] or rack=a")
	flags.BoolVar(&f.request.Every, "every", false, "a copy on each host, not one spread over them")
	flags.StringVar(&f.request.For, "for", "", "the `duration` after which it ends by itself")
	flags.StringVar(&f.request.Name, "name", "", "a `name` to release it by; several paths may share one")
	flags.BoolVar(&f.wait, "wait", false, "return once it is all there")
	flags.StringVar(&f.timeout, "timeout", "", "with --wait, give up after this `duration` (default: when the staging ends)")
	flags.BoolVar(&f.list, "list", false, "list the stagings in force")
	return cmd
}

func (a *app) stage(ctx context.Context, c *api.Client, name string, f stageFlags) error {
	span, err := units.Duration(f.request.For)
	if err != nil {
		return report.BadInput("--for: %w", err)
	}
	limit := span
	if f.timeout != "" {
		if limit, err = units.Duration(f.timeout); err != nil {
			return report.BadInput("--timeout: %w", err)
		}
	}
	path, err := namespacePath(ctx, c, name)
	if err != nil {
		return err
	}
	f.request.Path = report.Path(path)
	staging, err := c.Stage(ctx, f.request)
	if err == nil && f.wait {
		err = awaitStaging(ctx, c, staging.Name, time.Now().Add(min(limit, span)))
	}
	if err != nil {
		return err
	}
	return show(a, staging, func(w io.Writer, s report.Staging) {
		state := "is being staged"
		if f.wait {
			state = "is staged"
		}
		fmt.Fprintf(w, "%s %s on %s as %s, until %s.\n", plain(s.Path), state, target(s), plain(s.Name), s.Until.Format(time.RFC3339))
	})
}

// awaitStaging outlasts a restart of the mds. It rests for as long as each look took.
func awaitStaging(ctx context.Context, c *api.Client, name string, deadline time.Time) error {
	const poll, lastAnswer = 100 * time.Millisecond, 10 * time.Second
	asking, cancel := context.WithDeadline(ctx, deadline.Add(lastAnswer))
	defer cancel()
	bar := cli.NewProgress(os.Stderr)
	defer bar.Done()
	for {
		began := time.Now()
		p, err := c.Staged(asking, name)
		switch {
		case ctx.Err() != nil:
			return errors.New("interrupted; the staging goes on")
		case report.IsBadInput(err), errors.Is(err, job.ErrDenied):
			return fmt.Errorf("the staging did not finish: %s", err.Error())
		case err != nil:
			p.Reason = err.Error()
		case p.FilesDone == p.Files:
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("timed out with %s of %s staged: %s", size(p.BytesDone), size(p.Bytes), plain(p.Reason))
		}
		bar.Update(p.BytesDone, p.Bytes, fmt.Sprintf("%s of %s; %s", size(p.BytesDone), size(p.Bytes), p.Reason))
		time.Sleep(min(poll+time.Since(began), time.Until(deadline)))
	}
}

func target(s report.Staging) string {
	if s.Every {
		return "every host of " + plain(s.On)
	}
	return plain(s.On)
}

func printStagings(w io.Writer, all []report.Staging) {
	if len(all) == 0 {
		fmt.Fprintln(w, "Nothing is staged.")
	}
	for _, s := range all {
		fmt.Fprintf(w, "%s\t%s\ton %s\tuntil %s\n", plain(s.Name), plain(s.Path), target(s), s.Until.Format(time.RFC3339))
	}
}

func (a *app) releaseCommand() *cobra.Command {
	return &cobra.Command{
		Use: "release NAME", Short: "End a staging early; its copies stay as a cache", Args: cobra.ExactArgs(1),
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			ended, err := c.Release(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return show(a, ended, func(w io.Writer, ended []report.Staging) {
				for _, s := range ended {
					fmt.Fprintf(w, "%s is released from %s.\n", plain(s.Path), target(s))
				}
			})
		}),
	}
}
