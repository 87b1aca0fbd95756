// Package datadir looks after the folder that holds the metadata and the tokens.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/kv"
)

// Database returns the path of the metadata in a data folder.
func Database(dir string) string { return filepath.Join(dir, "metadata.db") }

// Lock makes a data folder if need be, and keeps other processes out of it until it is closed.
func Lock(dir string) (io.Closer, error) {
	if err := makeDir(dir); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("%w: another mds is running on it", kv.ErrLocked)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the data folder %s is %w", dir, err), f.Close())
	}
	return lock{f}, nil
}

type lock struct{ folder *os.File }

// Close unlocks first: a child that is being started shares the descriptor until its exec, and would keep the lock.
func (l lock) Close() error {
	return errors.Join(unix.Flock(int(l.folder.Fd()), unix.LOCK_UN), l.folder.Close())
}

// makeDir makes a folder and its parents so that they survive a power cut.
func makeDir(dir string) error {
	switch info, err := os.Stat(dir); {
	case err == nil && !info.IsDir():
		return fmt.Errorf("%s is not a folder", dir)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return kv.SyncFolder(filepath.Dir(dir))
}

// WriteFile replaces a file, durably and only with all of what fill writes. Its mode is 0600.
func WriteFile(path string, fill func(*os.File) error) error {
	dir := filepath.Dir(path)
	f, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return kv.SyncFolder(dir)
}
