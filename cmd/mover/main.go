// Command mover makes the copies that an mds asks for. On a host with a volume, it opens that
// volume directly.
package main

import (
	"context"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/bypass/lender"
	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/report"
)

type flags struct {
	mds, listen, name string
	jobs              int

	tokenFile, caFile, certFile, keyFile string
}

func main() { os.Exit(cli.Run(rootCommand())) }

func rootCommand() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:     "mover --mds URL",
		Short:   "Copy files between volumes for an mds",
		Long:    "Copy files between volumes for an mds. It needs a copy of the mds's mover.token, or its contents in TERRACE_TOKEN.",
		Example: "  mover --mds http://mds:7049 --token-file /etc/terrace/mover.token --listen 127.0.0.1:7051",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return run(cmd.Context(), f, cli.Logger(cmd)) },
	}
	cmd.Flags().StringVar(&f.mds, "mds", os.Getenv("TERRACE_API"), "`URL` of the mds's API (or TERRACE_API)")
	cmd.Flags().StringVar(&f.listen, "listen", "", "`address` for this mover's status routes (default: none)")
	cmd.Flags().StringVar(&f.name, "name", "", "a `name` that no other running mover has (default: the host's)")
	cmd.Flags().IntVar(&f.jobs, "jobs", mover.DefaultJobs, "copies to make at once")
	f.addAccess(cmd)
	return cli.AddVersionFlag(cli.AddLogFlags(cmd))
}

func run(ctx context.Context, f flags, log *slog.Logger) error {
	switch {
	case f.mds == "":
		return report.BadInput("say where the mds is, as in --mds http://mds:7049")
	case f.jobs < 1 || f.jobs > job.MaxBatch:
		return report.BadInput("--jobs must be from 1 to %d, not %d", job.MaxBatch, f.jobs)
	case f.listen == "" && f.certFile+f.keyFile != "":
		return report.BadInput("--cert-file and --key-file are only for --listen; to call an mds by https, --ca-file is enough")
	case len(f.name) > 255:
		return report.BadInput("--name is longer than 255 bytes")
	}
	client, err := f.client()
	if err != nil {
		return err
	}
	servers := &api.Directory{Entry: client}
	m := mover.NewCrew(mover.Options{Coordinator: client, Name: f.name, Jobs: f.jobs, Log: log}, servers.Others)
	group, ctx := errgroup.WithContext(ctx)
	if f.listen != "" {
		if _, _, err := net.SplitHostPort(f.listen); err != nil {
			return report.BadInput("--listen: %w; write one such as 127.0.0.1:7051", err)
		}
		l, err := f.listener(log)
		if err != nil {
			return err
		}
		log.Info("status routes are up", "address", l.Addr().String())
		group.Go(func() error { return api.Serve(ctx, l, api.MoverHandler(m, client), log) })
	}
	log.Info("mover is running", "name", m.Status().Name, "mds", f.mds)
	group.Go(func() error { return m.Run(ctx) })
	group.Go(func() error {
		return lender.Run(ctx, lender.Options{Volumes: client.Volumes, Vouch: servers.Vouch, Log: log})
	})
	return group.Wait()
}
