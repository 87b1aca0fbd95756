package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/load"
	"github.com/terracefs/terrace/internal/report"
)

type benchReport struct {
	Target  string        `json:"target"`
	Results []load.Result `json:"results"`
}

func (a *app) benchCommand() *cobra.Command {
	opts := load.Defaults()
	var names []string
	var clients, threads int
	var direct client.Options
	cmd := &cobra.Command{
		Use: "bench DIR|terrace:PATH", Short: "Measure a folder or a cluster under the loads of AI jobs", Args: cobra.ExactArgs(1),
		Long: "Measure small files, streams, checkpoints, image reads and MLPerf-shaped training. DIR is a local disk or a mount, and terrace:PATH is reached through the direct client. It works in new subfolders, and removes them.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if clients < 1 || clients > 256 || threads < 1 || threads > 8192 {
				return report.BadInput("--clients must be from 1 to 256, and --threads from 1 to 8,192")
			}
			if len(names) == 0 {
				return report.BadInput("--load names no load")
			}
			opts.Threads = clients * threads
			target, release, err := a.benchTarget(cmd, args[0], clients, direct)
			if err != nil {
				return err
			}
			defer release()
			bar := cli.NewProgress(os.Stderr)
			opts.Progress = bar.Update
			results, err := load.Run(cmd.Context(), target, opts, names...)
			if bar.Done(); len(results) > 0 {
				err = errors.Join(err, show(a, benchReport{args[0], results}, printBench))
			}
			return interrupted(cmd, err)
		},
	}
	cmd.Flags().StringSliceVar(&names, "load", load.Names(), "the loads to run")
	cmd.Flags().IntVar(&clients, "clients", 8, "clients; in a folder, they only multiply --threads")
	cmd.Flags().IntVar(&threads, "threads", 128, "small, images: threads for each client")
	cmd.Flags().BoolVar(&direct.ThroughServer, "through-server", false, "send every byte through the mds, with no layouts and no same-host bypass")
	nfsFlag(cmd)
	loadFlags(cmd, &opts)
	return cmd
}

func loadFlags(cmd *cobra.Command, o *load.Options) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&o.Files, "files", o.Files, "small: files")
	flags.Var(sizeFlag{&o.FileSize}, "file-size", "small: the size of each")
	flags.IntVar(&o.Streams, "streams", o.Streams, "stream: files, each with a thread")
	flags.Var(sizeFlag{&o.StreamSize}, "stream-size", "stream: the size of each")
	flags.IntVar(&o.Ranks, "ranks", o.Ranks, "checkpoint: writers")
	flags.Var(sizeFlag{&o.RankSize}, "rank-size", "checkpoint: what each writes")
	flags.IntVar(&o.Checkpoints, "checkpoints", o.Checkpoints, "checkpoint: how many")
	flags.IntVar(&o.Images, "images", o.Images, "images: files")
	flags.Var(sizeFlag{&o.ImageSize}, "image-size", "images: the size of each")
	flags.Var(sizeFlag{&o.DatasetSize}, "dataset-size", "training: the most data to write")
	flags.IntVar(&o.Accelerators, "accelerators", 0, "training: try this number alone, and do not search")
	flags.IntVar(&o.MaxAccelerators, "max-accelerators", o.MaxAccelerators, "training: where the search ends")
	flags.Float64Var(&o.StepScale, "step-scale", o.StepScale, "training: make each step this many times as long")
	flags.Var(durationFlag{&o.Trial}, "trial", "training: the compute time of a trial, which has at least 20 steps")
	flags.Uint64Var(&o.Seed, "seed", o.Seed, "of the data and the order of reads")
}

func printBench(w io.Writer, b benchReport) {
	var notes []string
	owners := map[string][]string{}
	for _, r := range b.Results {
		fmt.Fprintf(w, "%s\t%s\t%s\n", r.Name, figure(r), detail(r))
		for _, note := range r.Notes {
			if owners[note] = append(owners[note], r.Name); len(owners[note]) == 1 {
				notes = append(notes, note)
			}
		}
	}
	for _, note := range notes {
		if len(owners[note]) < len(b.Results) {
			note = strings.Join(owners[note], ", ") + ": " + note
		}
		fmt.Fprintln(w, "note:", note)
	}
	if slices.ContainsFunc(b.Results, func(r load.Result) bool { return r.Unit == load.Accelerators }) {
		fmt.Fprintln(w, "note: the training loads are MLPerf-shaped; they are not MLPerf results")
	}
}

func figure(r load.Result) string {
	switch r.Unit {
	case load.BytesPerSecond:
		return size(int64(r.Value)) + "/s"
	case load.Accelerators:
		return count(int(r.Value), "accelerator")
	}
	return humanize.Comma(int64(r.Value+0.5)) + " " + r.Unit
}

func detail(r load.Result) string {
	if len(r.Trials) == 0 {
		return fmt.Sprintf("%s in %.2f s", size(r.Bytes), r.Seconds)
	}
	var parts []string
	for _, t := range slices.SortedFunc(slices.Values(r.Trials), func(a, b load.Trial) int { return a.Accelerators - b.Accelerators }) {
		parts = append(parts, fmt.Sprintf("%.1f%% with %d", 100*t.Utilisation, t.Accelerators))
	}
	return "utilisation " + strings.Join(parts, ", ")
}
