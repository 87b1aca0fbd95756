package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/backup"
	"github.com/terracefs/terrace/internal/export"
	"github.com/terracefs/terrace/internal/report"
)

// newestBackup is the value of --from-backup when it is given none.
const newestBackup = "newest"

// exportFlags has the tree flags for --parallel alone.
type exportFlags struct {
	treeFlags
	backup string
	list   bool
}

func (a *app) exportCommand() *cobra.Command {
	var flags exportFlags
	cmd := &cobra.Command{
		Use: "export PATH DIR", Short: "Write a plain tree of files, with their attributes", Args: flags.checkArgs,
		Long: "Write the folder PATH as the local folder DIR, which must be new or empty, or the file PATH into DIR. Run it as root to keep owners. It exits 1 if anything was left out.",
		Example: "  mds export /ai/runs /srv/runs\n  mds export /ai /srv/ai --from-backup\n" +
			"  mds export /ai/runs/7 --from-backup=saved.gz --list",
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("from-backup") {
				return interrupted(cmd, a.exportBackup(cmd.Context(), flags, args))
			}
			c, err := a.client()
			if err == nil {
				args[0], err = namespacePath(cmd.Context(), c, args[0])
			}
			if err != nil {
				return err
			}
			return interrupted(cmd, a.export(cmd.Context(), c.Files(), nil, flags, args))
		},
	}
	cmd.Flags().StringVar(&flags.backup, "from-backup", "", "use no mds, but the newest backup on the configured volume, or a `FILE`")
	cmd.Flags().Lookup("from-backup").NoOptDefVal = newestBackup
	cmd.Flags().BoolVar(&flags.list, "list", false, "take no DIR, and print where each file's bytes are")
	cmd.Flags().IntVarP(&flags.parallel, "parallel", "j", 32, "how many `files` at once")
	cmd.MarkFlagsMutuallyExclusive("list", "parallel")
	return cmd
}

func (f *exportFlags) checkArgs(cmd *cobra.Command, args []string) error {
	want := 2
	if f.list {
		want = 1
	}
	switch {
	case len(args) == want+1 && f.backup == newestBackup:
		return report.BadInput("too many arguments; to name a backup, write --from-backup=FILE")
	case f.backup == "" && cmd.Flags().Changed("from-backup"):
		return report.BadInput("--from-backup: the file's name is empty")
	}
	if err := cobra.ExactArgs(want)(cmd, args); err != nil {
		return err
	}
	return f.check()
}

func (a *app) exportBackup(ctx context.Context, flags exportFlags, args []string) error {
	c, err := a.config()
	if err != nil {
		return err
	}
	file := flags.backup
	if file == newestBackup {
		file = ""
	} else if a.configPath() == "" {
		c.Volumes = nil // the backup may be another cluster's than the built-in one, and knows its volumes
	}
	b, err := backup.Open(ctx, c, file)
	if err != nil {
		return err
	}
	defer b.Close()
	printAll(os.Stderr, "note: ", b.Notes)
	b.Volumes.Settle(ctx)
	return a.export(ctx, &export.Store{Namespace: b.Namespace, Volumes: b.Volumes, Taken: b.From.Taken}, &b.From, flags, args)
}

func (a *app) export(ctx context.Context, from export.Source, used *report.Backup, flags exportFlags, args []string) error {
	if flags.list {
		return a.listPlaces(ctx, from, args[0])
	}
	e, err := export.Prepare(ctx, export.Options{From: from, Path: args[0], Dir: args[1], Parallel: flags.parallel, Failed: printFailure})
	if err != nil {
		return err
	}
	stop := watchTree(ctx, &e.Done, &e.Total)
	result := e.Run(ctx)
	stop()
	result.From = used
	whole := result.Failed == 0 && result.Stopped == "" && !slices.ContainsFunc(result.NotKept, func(n report.NotKept) bool { return !n.NeedsRoot })
	return met(whole, show(a, result, printExport))
}

func printExport(w io.Writer, r report.Export) {
	if r.From != nil {
		fmt.Fprintf(w, "Read the backup of %s from %s.\n", r.From.Taken.Format(time.RFC3339), plain(r.From.To))
	}
	fmt.Fprintf(w, "Exported %s and %s, %s: %d verified by checksum, %d with none, %d failed.\n",
		count(r.Files, "file"), count(r.Folders, "folder"), size(r.Bytes), r.Verified, r.Unverified, r.Failed)
	for _, n := range r.NotKept {
		why := n.First.Error
		if n.NeedsRoot {
			why = "that needs root"
		}
		fmt.Fprintf(w, "Not kept: the %s of %s, such as %s: %s.\n", n.What, count(n.Files, "file"), plain(n.First.Path), plain(why))
	}
	printStopped(w, r.Stopped)
}
