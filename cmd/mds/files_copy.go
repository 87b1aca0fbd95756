package main

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/filetree"
	"github.com/terracefs/terrace/internal/report"
)

// copier works out what one cp is to do.
type copier struct {
	*shares
	recursive bool
	roots     map[string]*os.Root
}

// end is a source or a target.
type end struct {
	filetree.Place
	shown string
	info  fs.FileInfo // nil if nothing is there
}

func (a *app) cpCommand() *cobra.Command {
	var flags treeFlags
	cmd := &cobra.Command{
		Use: "cp SOURCE... TARGET", Short: "Copy files into, out of or within the namespace, with no mount", Args: cobra.MinimumNArgs(2),
		Long: "Copy files, keeping their permissions and times of modification. A path in the namespace is written " +
			"terrace:/SHARE/PATH. A file gets its name only once it is whole and durable.",
		Example: "  mds cp -r ./dataset terrace:/ai/datasets\n  mds cp terrace:/ai/runs/7/model.bin .",
		RunE: a.withShares(func(ctx context.Context, s *shares, args []string) error {
			c := copier{s, flags.recursive, make(map[string]*os.Root)}
			defer c.closeRoots()
			if err := flags.check(); err != nil {
				return err
			}
			pairs, err := c.plan(args[:len(args)-1], args[len(args)-1])
			if err != nil {
				return err
			}
			return a.runTreeWork(ctx, "Copied", flags, func(w *filetree.Work) {
				for _, p := range pairs {
					w.Copy(p[0].Place, p[0].info, p[1].Place)
				}
			})
		}),
	}
	flags.add(cmd, "copy folders with all below them, and symlinks as symlinks")
	return cmd
}

func (c copier) closeRoots() {
	for _, root := range c.roots {
		_ = root.Close()
	}
}

// plan pairs each source with its target, and refuses all if one is wrong.
func (c copier) plan(sources []string, target string) (pairs [][2]end, err error) {
	for _, source := range sources {
		if !strings.HasPrefix(source, inNamespace) && !strings.HasPrefix(target, inNamespace) {
			return nil, report.BadInput("neither %s nor %s is in the namespace, whose paths are written %s/SHARE/PATH", plain(source), plain(target), inNamespace)
		}
	}
	into, err := c.locate(target, true)
	if err != nil {
		return nil, err
	}
	isFolder := into.info != nil && into.info.IsDir()
	taken := make(map[string]bool)
	for _, source := range sources {
		from, err := c.source(source)
		if err != nil {
			return nil, err
		}
		to := into
		if base := path.Base(strings.TrimPrefix(source, inNamespace)); isFolder && base != "." && base != ".." && base != "/" {
			to = end{Place: into.Join(base), shown: path.Join(into.shown, base)}
		}
		switch {
		case !isFolder && (len(sources) > 1 || strings.HasSuffix(target, "/") && !from.info.IsDir()):
			return nil, report.BadInput("%s is not a folder", plain(target))
		case strings.HasPrefix(to.shown+"/", from.shown+"/") && strings.HasPrefix(source, inNamespace):
			return nil, report.BadInput("cannot copy %s onto or into itself", plain(source))
		case taken[to.shown]:
			return nil, report.BadInput("two sources would both become %s", plain(to.shown))
		}
		pairs, taken[to.shown] = append(pairs, [2]end{from, to}), true
	}
	return pairs, nil
}

func (c copier) source(typed string) (end, error) {
	from, err := c.locate(typed, !c.recursive || strings.HasSuffix(typed, "/") || strings.HasSuffix(typed, "/."))
	switch {
	case err != nil:
	case from.info == nil:
		err = pathFailure(typed, syscall.ENOENT)
	case from.info.IsDir() && !c.recursive:
		err = report.BadInput("%s is a folder; give -r to copy it", plain(typed))
	}
	return from, err
}

// locate finds a path whose folder exists. If follow is set, a symlink stands for its target.
func (c copier) locate(typed string, follow bool) (end, error) {
	if !strings.HasPrefix(typed, inNamespace) {
		e, err := c.locateOnDisk(typed, follow)
		if err != nil {
			return e, pathFailure(typed, err)
		}
		return e, nil
	}
	r, err := c.find(typed)
	if err != nil {
		return end{}, err
	}
	stat := r.client.Lstat
	if follow {
		stat = r.client.Stat
	}
	e := end{Place: filetree.InShare(r.client, r.name, inNamespace+r.path), shown: inNamespace + r.path}
	if e.info, err = stat(r.name); os.IsNotExist(err) {
		_, err = r.client.Stat(path.Dir(r.name))
	}
	if err != nil {
		return e, pathFailure(e.shown, err)
	}
	return e, nil
}

// locateOnDisk confines all later calls to the folder itself, or to the folder of any other file.
func (c copier) locateOnDisk(typed string, follow bool) (e end, err error) {
	if typed == "" {
		return e, syscall.ENOENT
	}
	resolved := typed
	if target, err := filepath.EvalSymlinks(typed); follow && err == nil {
		resolved = target
	}
	if e.info, err = os.Lstat(resolved); err != nil && !os.IsNotExist(err) {
		return e, err
	}
	dir, name := filepath.Split(strings.TrimRight(resolved, "/"))
	if e.info != nil && e.info.IsDir() {
		dir, name = resolved, "."
	} else if dir == "" {
		dir = "."
	}
	if c.roots[dir] == nil {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return e, err
		}
		c.roots[dir] = root
	}
	e.Place, e.shown = filetree.OnDisk(c.roots[dir], name, typed), typed
	return e, nil
}
