package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/report"
)

// listed is one line of ls.
type listed struct {
	Path   string    `json:"path"`
	Type   string    `json:"type" enum:"file,folder,symlink,special"`
	Size   int64     `json:"size"`
	Mode   string    `json:"mode"`
	UID    uint32    `json:"uid"`
	GID    uint32    `json:"gid"`
	Mtime  time.Time `json:"mtime"`
	Target string    `json:"target,omitempty"`
}

// lister prints as it goes, since a tree may be larger than memory.
type lister struct {
	long, recursive, json bool
	fullPaths             bool
	out                   *bufio.Writer
	lines                 int
	failed                bool
}

func (a *app) lsCommand() *cobra.Command {
	var l lister
	cmd := &cobra.Command{
		Use: "ls [PATH...]", Short: "List files, with no mount; with no path, the shares",
		Example: "  mds ls -l /ai/runs\n  mds ls -R /ai/runs/7 --json",
		RunE: a.withShares(func(ctx context.Context, s *shares, args []string) error {
			if len(args) == 0 {
				args = []string{inNamespace + "/"}
			}
			all, err := s.findAll(args, (*client.Client).Lstat)
			if err != nil {
				return err
			}
			l.json, l.fullPaths, l.out = a.json, l.recursive || len(all) > 1, bufio.NewWriter(os.Stdout)
			return l.run(ctx, all)
		}),
	}
	cmd.Flags().BoolVarP(&l.long, "long", "l", false, "show mode, owner, group, size and time")
	cmd.Flags().BoolVarP(&l.recursive, "recursive", "R", false, "list all below each folder")
	return cmd
}

func (l *lister) run(ctx context.Context, all []found) error {
	if l.json {
		fmt.Fprint(l.out, "[")
	}
	for _, f := range all {
		if !l.long && !l.json && !l.recursive && f.info.Mode().Type() == fs.ModeSymlink { // as ls does
			if target, err := f.client.Stat(f.name); err == nil && target.IsDir() {
				f.info = target
			}
		}
		if f.info.IsDir() {
			l.folder(ctx, f.remote)
		} else {
			l.check(f.remote, l.print(f.remote, f.path, fs.FileInfoToDirEntry(f.info)))
		}
	}
	if l.json {
		fmt.Fprintln(l.out, "]")
	}
	if err := cmp.Or(l.out.Flush(), ctx.Err()); err != nil || !l.failed {
		return err
	}
	return cli.ErrNotMet
}

func (l *lister) check(r remote, err error) {
	if err != nil {
		l.failed = true
		fmt.Fprintln(os.Stderr, "mds:", pathFailure(r.path, err))
	}
}

func (l *lister) folder(ctx context.Context, dir remote) {
	entries, err := dir.client.ReadDir(dir.name)
	l.check(dir, err)
	for _, e := range entries {
		if _, err := l.out.Write(nil); err != nil || ctx.Err() != nil { // a failure to print sticks
			return
		}
		r, shown := dir.join(e.Name()), e.Name()
		if l.fullPaths {
			shown = r.path
		}
		if l.check(r, l.print(r, shown, e)); l.recursive && e.IsDir() {
			l.folder(ctx, r)
		}
	}
}

func (l *lister) print(r remote, shown string, e fs.DirEntry) error {
	if !l.long && !l.json {
		fmt.Fprintln(l.out, plain(shown))
		return nil
	}
	info, err := e.Info()
	if err != nil {
		return err
	}
	line, err := describeFile(r, info)
	if err != nil {
		return err
	}
	if l.lines++; l.json {
		if l.lines > 1 {
			fmt.Fprint(l.out, ",")
		}
		_ = json.NewEncoder(l.out).Encode(line) // Flush reports it
		return nil
	}
	if shown = plain(shown); line.Target != "" {
		shown += " -> " + plain(line.Target)
	}
	fmt.Fprintf(l.out, "%-10s %5d %5d %12d %s %s\n", info.Mode(), line.UID, line.GID, line.Size, line.Mtime.Format(time.DateTime), shown)
	return nil
}

func describeFile(r remote, info fs.FileInfo) (listed, error) {
	owner := info.Sys().(*syscall.Stat_t)
	line := listed{
		Path: report.Path(r.path), Type: "special", Size: info.Size(), Mode: fmt.Sprintf("%04o", owner.Mode&0o7777),
		UID: owner.Uid, GID: owner.Gid, Mtime: report.Date(info.ModTime()),
	}
	switch info.Mode().Type() {
	case 0:
		line.Type = "file"
	case fs.ModeDir:
		line.Type = "folder"
	case fs.ModeSymlink:
		target, err := r.client.ReadLink(r.name)
		line.Type, line.Target = "symlink", report.Path(target)
		return line, err
	}
	return line, nil
}
