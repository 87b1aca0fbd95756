package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/doctor"
	"github.com/terracefs/terrace/internal/server"
)

func (a *app) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Run the metadata server, with a mover inside it", Args: cobra.NoArgs,
		Long: "Run the metadata server, with a mover inside it. SIGHUP applies the objectives file if it has changed, and writes any token's file that is missing; SIGTERM stops the server. If another mds serves the same PostgreSQL, this one stands by.",
		RunE: func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context(), cli.Logger(cmd)) },
	}
}

// serving is what serve prints once it answers.
type serving struct {
	NFS    string   `json:"nfs"`
	API    string   `json:"api"`
	Data   string   `json:"data"`
	Mounts []string `json:"mounts"`
}

func (a *app) serve(ctx context.Context, log *slog.Logger) error {
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer raiseHeapFloor()()
	for {
		// An mds that has handed its shares over stands by for them.
		if err := a.serveOnce(ctx, log, hangup); !errors.Is(err, server.ErrHandedOver) {
			return err
		}
	}
}

func (a *app) serveOnce(ctx context.Context, log *slog.Logger, hangup <-chan os.Signal) error {
	c, err := a.config()
	if err != nil {
		return err
	}
	s, err := server.Start(server.Options{Config: c, Log: log, Context: ctx})
	if errors.Is(err, context.Canceled) && ctx.Err() != nil { // a standby was stopped
		return nil
	} else if err != nil {
		return err
	}
	up := serving{NFS: s.NFSAddr.String(), API: c.API.Scheme() + "://" + s.APIAddr.String(), Data: c.Data}
	for _, share := range c.Shares {
		up.Mounts = append(up.Mounts, mountCommand(s.NFSAddr, share.Name))
	}
	err = show(a, up, func(w io.Writer, up serving) {
		fmt.Fprintf(w, "Terrace is serving NFS on %s and its API and dashboard on %s, with its state in %s.\nTo mount it, as root:\n", up.NFS, up.API, up.Data)
		printAll(w, "  ", up.Mounts)
	})
	for err == nil && ctx.Err() == nil {
		select {
		case <-hangup:
			if err := s.Hangup(); err != nil {
				log.Error("cannot do all that SIGHUP asks", "error", err)
			}
		case err = <-s.Failed():
		case <-ctx.Done():
		}
	}
	log.Info("stopping")
	closing := s.Shutdown()
	if closing != nil && errors.Is(err, server.ErrHandedOver) {
		return closing
	}
	return errors.Join(err, closing)
}

func mountCommand(addr net.Addr, share string) string {
	host, port, _ := net.SplitHostPort(addr.String())
	switch ip := net.ParseIP(host); {
	case ip.IsUnspecified():
		if host, _ = os.Hostname(); host == "" {
			host = "localhost"
		}
	case ip.To4() == nil:
		host = "[" + host + "]"
	}
	options := doctor.MountOptions
	if port != "2049" {
		options += ",port=" + port
	}
	return fmt.Sprintf("mount -t nfs -o %s %s:/%s /mnt", options, host, share)
}
