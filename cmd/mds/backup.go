package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/backup"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup [FILE]", Short: "Back up the metadata now, to the configured volume or to a new file", Args: cobra.MaximumNArgs(1),
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) (err error) {
			var b report.Backup
			if len(args) == 0 {
				b, err = c.Backup(cmd.Context())
			} else {
				b, err = download(cmd.Context(), c, args[0])
			}
			if err != nil {
				return err
			}
			return show(a, b, func(w io.Writer, b report.Backup) {
				fmt.Fprintf(w, "Backed up the metadata to %s, and verified it: %s.\n", plain(b.To), size(b.Size))
			})
		}),
	}
}

func download(ctx context.Context, c *api.Client, file string) (report.Backup, error) {
	if _, err := os.Lstat(file); err == nil || file == "" {
		return report.Backup{}, report.BadInput("%q exists already or is no name; a backup goes to a new file", file)
	}
	if dir, err := os.Stat(filepath.Dir(file)); err != nil || !dir.IsDir() {
		return report.Backup{}, report.BadInput("there is no folder %q to put the backup in", filepath.Dir(file))
	}
	archive, err := c.Snapshot(ctx)
	if err != nil {
		return report.Backup{}, err
	}
	defer archive.Close()
	return backup.Save(file, archive)
}

func (a *app) restoreCommand() *cobra.Command {
	opts := backup.RestoreOptions{Meter: new(audit.Meter)}
	cmd := &cobra.Command{
		Use: "restore [FILE]", Short: "Replace the metadata with a backup, while the mds is stopped", Args: cobra.MaximumNArgs(1),
		Long: "Replace the metadata with FILE, or with the newest backup on the configured volume. Every copy is verified, and nothing on a volume is changed. It exits 1 if the restore is done but some files did not come back.",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if opts.Config, err = a.config(); err != nil {
				return err
			}
			if len(args) > 0 {
				if opts.File = args[0]; opts.File == "" {
					return report.BadInput("the file's name is empty")
				}
			}
			stop := watch(cmd.Context(), func(context.Context) (report.Progress, error) { return opts.Meter.Read(), nil })
			result, err := backup.Restore(cmd.Context(), opts)
			if stop(); err != nil {
				return fmt.Errorf("nothing was restored: %w", err)
			}
			return met(len(result.Lost) == 0, show(a, result, printRestore))
		},
	}
	cmd.Flags().StringSliceVar(&opts.Lost, "lost", nil, "give up this `volume` for good, rather than wait for it")
	cmd.Flags().BoolVar(&opts.TrustMtimes, "trust-mtimes", false, "do not read copies that were last written over an hour before the backup")
	return cmd
}

func printRestore(w io.Writer, r report.Restore) {
	printCasualties(w, r.Lost)
	printAll(w, "unverified\t", r.Unverified)
	printAll(w, "note: ", r.Notes)
	fmt.Fprintf(w, "Restored the backup of %s from %s: %s, of which %d did not come back; %s set aside.\n",
		r.From.Taken.Format(time.RFC3339), plain(r.From.To), count(r.Files, "file"), len(r.Lost), count(r.SetAside, "object"))
	if r.Replaced != "" {
		fmt.Fprintf(w, "The metadata that it replaced is in %s, with any logs of that name.\n", plain(r.Replaced))
	}
}
