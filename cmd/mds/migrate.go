package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/metastore"
	"github.com/terracefs/terrace/internal/regroup"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "migrate postgres|bbolt", Short: "Move the metadata to PostgreSQL or back, while the mds is stopped",
		Long: "Move the metadata from the data folder to the PostgreSQL that `store` names, or back. Stop any standbys first, and then the mds. " +
			"The copy is verified, file handles stay as they are, and the original can no longer be served. If it is interrupted, run it again.",
		ValidArgs: []string{"postgres", "bbolt"}, Args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			toBolt := args[0] == "bbolt"
			moved, err := a.migrate(cmd.Context(), toBolt)
			if err != nil {
				return err
			}
			return show(a, moved, func(w io.Writer, m metastore.Moved) {
				if m.Records > 0 {
					fmt.Fprintf(w, "Copied and verified %s.\n", count(m.Records, "record"))
				}
				if toBolt {
					fmt.Fprintln(w, "The metadata is in the data folder. Next: take `store` and `failover` out of the configuration, and run mds serve.")
					return
				}
				if m.Left != "" {
					fmt.Fprintf(w, "%s is no longer used, and can be deleted.\n", plain(m.Left))
				}
				fmt.Fprintln(w, "The metadata is in PostgreSQL. Next: mds serve")
			})
		},
	}
	cmd.AddCommand(a.migrateShareCommand())
	return cmd
}

func (a *app) migrateShareCommand() *cobra.Command {
	return &cobra.Command{
		Use: "share NAME", Short: "Move a share to the group that the configuration gives it, while the groups are stopped", Args: cobra.ExactArgs(1),
		Long: "Move a share's metadata to the group that the configuration now gives it. Stop main, the group that has the share and the one that gets it, standbys first. " +
			"The copy is verified, and file handles stay as they are. No file's data is moved. If it is interrupted, run it again.",
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.config()
			if err != nil {
				return err
			}
			moved, err := regroup.Run(cmd.Context(), regroup.Options{Config: c, Share: strings.Trim(args[0], "/")})
			if err != nil {
				return err
			}
			return show(a, moved, func(w io.Writer, m regroup.Moved) {
				if m.Records > 0 {
					fmt.Fprintf(w, "Copied and verified %s.\n", count(m.Records, "record"))
				}
				if m.From == m.To {
					fmt.Fprintf(w, "Share %s needs no move to be in group %s.\n", m.Share, m.To)
					return
				}
				fmt.Fprintf(w, "Share %s has moved from group %s to %s. Next: start every group with this configuration, main first.\n", m.Share, plain(m.From), m.To)
			})
		},
	}
}

func (a *app) migrate(ctx context.Context, toBolt bool) (moved metastore.Moved, err error) {
	c, err := a.config()
	if err != nil {
		return moved, err
	}
	if c.Store == "" {
		return moved, report.BadInput("the configuration names no database; add `store: postgres://USER@HOST/DATABASE`")
	}
	if toBolt && len(c.Groups) > 1 {
		return moved, report.BadInput("a data folder holds the metadata of one mds, and there are several groups; bring every share to main with `mds migrate share`, and take `groups` out")
	}
	lock, err := datadir.Lock(c.Data)
	if err != nil {
		return moved, err
	}
	defer lock.Close()
	db, err := metastore.OpenOffline(ctx, c)
	if err != nil {
		return moved, err
	}
	defer db.Close()
	if !toBolt {
		return db.ToPostgres(ctx)
	}
	if err := regroup.CheckAlone(db); err != nil {
		return moved, err
	}
	return db.ToBolt()
}
