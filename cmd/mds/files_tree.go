package main

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/filetree"
	"github.com/terracefs/terrace/internal/report"
)

// treeFlags are those that cp and rm share.
type treeFlags struct {
	recursive bool
	parallel  int
}

func (f *treeFlags) add(cmd *cobra.Command, recursion string) {
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "r", false, recursion)
	cmd.Flags().IntVarP(&f.parallel, "parallel", "j", 64, "how many `files` at once")
}

func (f treeFlags) check() error {
	const most = 1024
	if f.parallel < 1 || f.parallel > most {
		return report.BadInput("--parallel must be from 1 to %d", most)
	}
	return nil
}

// treeResult is what cp or rm has done.
type treeResult struct {
	Files    int64            `json:"files"`
	Folders  int64            `json:"folders"`
	Bytes    int64            `json:"bytes"`
	Failures []report.Failure `json:"failures"`
	// Stopped is why the work ended early, if it did.
	Stopped string `json:"stopped,omitempty"`
}

// runTreeWork shows the work's progress and its result.
func (a *app) runTreeWork(ctx context.Context, verb string, flags treeFlags, run func(*filetree.Work)) error {
	w := filetree.NewWork(ctx, flags.parallel)
	stop := watchTree(ctx, &w.Done, &w.Total)
	run(w)
	stop()
	failures, stopped := w.Finish()
	result := treeResult{w.Done.Files.Load(), w.Done.Folders.Load(), w.Done.Bytes.Load(), []report.Failure{}, ""}
	if ctx.Err() != nil {
		result.Stopped = "interrupted"
	} else if stopped != nil {
		result.Stopped = filetree.Cause(stopped).Error()
	}
	slices.SortFunc(failures, func(a, b filetree.Failure) int { return strings.Compare(a.Path, b.Path) })
	for _, f := range failures {
		failure := report.Failure{Path: report.Path(f.Path), Error: f.Err.Error()}
		result.Failures = append(result.Failures, failure)
		printFailure(failure)
	}
	return met(len(failures) == 0 && result.Stopped == "", show(a, result, func(w io.Writer, r treeResult) {
		fmt.Fprintf(w, "%s %s and %s, %s.\n", verb, count(r.Files, "file"), count(r.Folders, "folder"), size(r.Bytes))
		printStopped(w, r.Stopped)
	}))
}

// watchTree is watch for work on a tree, in which a folder counts as a file.
func watchTree(ctx context.Context, done, total *filetree.Counts) (stop func()) {
	return watch(ctx, func(context.Context) (report.Progress, error) {
		return report.Progress{
			Files: total.Files.Load() + total.Folders.Load(), Bytes: total.Bytes.Load(),
			FilesDone: done.Files.Load() + done.Folders.Load(), BytesDone: done.Bytes.Load(),
		}, nil
	})
}

func (a *app) rmCommand() *cobra.Command {
	var flags treeFlags
	cmd := &cobra.Command{
		Use: "rm PATH...", Short: "Remove files, with no mount", Args: cobra.MinimumNArgs(1),
		Example: "  mds rm -r /ai/runs/7",
		RunE: a.withShares(func(ctx context.Context, s *shares, args []string) error {
			all, err := s.findDoomed(args, flags)
			if err != nil {
				return err
			}
			return a.runTreeWork(ctx, "Removed", flags, func(w *filetree.Work) {
				for _, f := range all {
					w.Remove(filetree.InShare(f.client, f.name, f.path), f.info)
				}
			})
		}),
	}
	flags.add(cmd, "remove folders with all below them")
	return cmd
}

func (s *shares) findDoomed(args []string, flags treeFlags) ([]found, error) {
	if err := flags.check(); err != nil {
		return nil, err
	}
	for _, typed := range args {
		// After a symlink, ".." is not the folder that the text suggests.
		if path.Base(typed) == "." && typed != "" || slices.Contains(strings.Split(typed, "/"), "..") {
			return nil, report.BadInput("%s: will not remove a path that has .. in it or ends in a dot", plain(typed))
		}
	}
	all, err := s.findAll(args, (*client.Client).Lstat)
	for _, f := range all {
		if f.name == "." {
			return nil, report.BadInput("will not remove the whole of %s; name what is in it", plain(f.path))
		}
		if f.info.IsDir() && !flags.recursive {
			return nil, report.BadInput("%s is a folder; give -r to remove it", plain(f.path))
		}
	}
	return all, err
}
