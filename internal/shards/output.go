package shards

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/report"
)

// partial ends a file's name until all are written, so that a loader's *.tar finds nothing of a killed run.
const partial = ".partial"

// checkFolders refuses what cannot work before anything is listed. It returns dir without links.
func checkFolders(dir, out string) (string, error) {
	source, err := os.Stat(dir)
	switch {
	case err != nil:
		return "", report.InputError{Err: quoted(err)}
	case !source.IsDir():
		return "", report.BadInput("%q is not a folder", dir)
	case out == "":
		return "", report.BadInput("the output folder's name is empty")
	}
	nearest := filepath.Clean(out)
	if _, err := os.Lstat(nearest); errors.Is(err, fs.ErrNotExist) {
		nearest = filepath.Dir(nearest)
	} else if err := checkEmpty(nearest); err != nil {
		return "", report.InputError{Err: quoted(err)}
	}
	if _, err := os.Stat(nearest); err != nil {
		return "", report.InputError{Err: quoted(err)}
	}
	if within(nearest, source) {
		return "", report.BadInput("%q is inside %q, the folder to pack; choose a place outside it", out, dir)
	}
	return filepath.EvalSymlinks(dir)
}

func checkEmpty(dir string) error {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	names, err := f.Readdirnames(1)
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf("%q is not empty: it holds %q; shards go to a new or empty folder", dir, names[0])
}

// within lets the kernel find each parent, so links and other spellings make no difference.
func within(dir string, ancestor fs.FileInfo) bool {
	for below := fs.FileInfo(nil); ; dir += "/.." {
		info, err := os.Stat(dir)
		if err != nil || os.SameFile(info, below) {
			return false
		}
		if os.SameFile(info, ancestor) {
			return true
		}
		below = info
	}
}

// output is the folder of shards. It remembers what it made, and removes nothing else.
type output struct {
	dir     string
	madeDir bool
	made    []string // paths, the index first
}

func (o *output) prepare(need int64) error {
	o.dir = filepath.Clean(o.dir)
	err := os.Mkdir(o.dir, 0o777)
	if o.madeDir = err == nil; errors.Is(err, fs.ErrExist) {
		err = checkEmpty(o.dir)
	}
	if err != nil {
		return err
	}
	// Some file systems report no size at all.
	var st unix.Statfs_t
	if unix.Statfs(o.dir, &st) == nil && st.Blocks > 0 {
		if free := st.Bavail * uint64(st.Bsize); free < uint64(need) {
			return fmt.Errorf("the shards need %s, and %q has %s free", humanize.IBytes(uint64(need)), o.dir, humanize.IBytes(free))
		}
	}
	return nil
}

func (o *output) create(name string) (*os.File, error) {
	f, err := os.OpenFile(filepath.Join(o.dir, name+partial), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		o.made = append(o.made, f.Name())
	}
	return f, err
}

// publish names the index only when the shards' names are durable.
func (o *output) publish() error {
	for i := 1; i < len(o.made); i++ {
		if err := o.rename(i); err != nil {
			return err
		}
	}
	if err := syncFolder(o.dir); err != nil {
		return err
	}
	if err := o.rename(0); err != nil {
		return err
	}
	if err := syncFolder(o.dir); err != nil || !o.madeDir {
		return err
	}
	return syncFolder(filepath.Dir(o.dir))
}

func (o *output) rename(i int) error {
	final := o.made[i][:len(o.made[i])-len(partial)]
	err := os.Rename(o.made[i], final)
	if err == nil {
		o.made[i] = final
	}
	return err
}

func (o *output) discard() error {
	paths := slices.Clone(o.made)
	if o.madeDir {
		paths = append(paths, o.dir)
	}
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("unfinished shards remain: %w", quoted(err))
		}
	}
	return nil
}

func syncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// quoted keeps a file's name in an error from steering the terminal.
func quoted(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s %q: %w", e.Op, e.Path, e.Err)
	}
	return err
}
