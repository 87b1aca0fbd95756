package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/shards"
)

func (a *app) packCommand() *cobra.Command {
	opts := shards.Options{ShardSize: 1 << 30}
	cmd := &cobra.Command{
		Use: "pack DIR OUT", Short: "Turn a folder of small files into tar shards with an index", Args: cobra.ExactArgs(2),
		Long: "Write the files under DIR as WebDataset-style tar shards, with an index, into OUT, a new or empty folder. DIR is not changed, and no mds is needed.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("seed") && !opts.Shuffle {
				return report.BadInput("--seed does nothing without --shuffle")
			}
			bar := cli.NewProgress(os.Stderr)
			bar.Update(0, 0, "listing files")
			var shown time.Time
			opts.Progress = func(done, total int64) {
				if time.Since(shown) > 100*time.Millisecond {
					bar.Update(done, total, "packing "+count(total, "file"))
					shown = time.Now()
				}
			}
			result, err := shards.Pack(cmd.Context(), args[0], args[1], opts)
			if bar.Done(); err != nil {
				return fmt.Errorf("nothing was packed: %w", interrupted(cmd, err))
			}
			return show(a, result, printPack)
		},
	}
	flags := cmd.Flags()
	flags.Var(sizeFlag{&opts.ShardSize}, "shard-size", "the most that a shard holds")
	flags.BoolVar(&opts.Shuffle, "shuffle", false, "shuffle the samples over all shards")
	flags.Uint64Var(&opts.Seed, "seed", 1, "of the shuffle")
	flags.IntVarP(&opts.Parallel, "parallel", "j", 32, "how many `files` to read at once")
	flags.BoolVar(&opts.SkipSpecial, "skip-special", false, "leave out pipes, sockets, devices, broken links and links to folders")
	return cmd
}

func printPack(w io.Writer, r shards.Result) {
	printAll(w, "skipped: ", r.Skipped)
	if r.Unkeyed > 0 {
		fmt.Fprintf(w, "note: %s not named KEY.EXTENSION. The index has such files, but WebDataset's loader passes over or misnames them.\n", count(r.Unkeyed, "file"))
	}
	names := shards.ShardName(0)
	if r.Shards > 1 {
		names = fmt.Sprintf("shard-{000000..%06d}.tar", r.Shards-1)
	}
	fmt.Fprintf(w, "Packed %s, %s, as %s into %s and %s.\n", count(r.Files, "file"), size(r.Bytes), count(r.Samples, "sample"), names, shards.IndexName)
}
