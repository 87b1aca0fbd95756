// Package filetree copies and removes trees of files, in a share or on the local disk, many at a time.
package filetree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/terracefs/terrace/client"
)

// files is what a share and an os.Root have in common. Neither lets a name lead outside it.
type files interface {
	Lstat(name string) (fs.FileInfo, error)
	ReadFile(name string) ([]byte, error)
	Symlink(target, name string) error
	Mkdir(name string, perm fs.FileMode) error
	Chmod(name string, mode fs.FileMode) error
	Chtimes(name string, atime, mtime time.Time) error
	Rename(from, to string) error
	Remove(name string) error

	ReadDir(name string) ([]fs.DirEntry, error)
	ReadLink(name string) (string, error)
	Open(name string) (fs.File, error)
	// create makes a private file, which is durable once it is closed.
	create(name string) (io.WriteCloser, error)
	// put makes a small private file, durably.
	put(name string, data []byte) error
	// syncDir makes a folder's names durable.
	syncDir(name string) error
}

// Place is a file or a folder, which need not exist.
type Place struct {
	files files
	name  string
	shown string // as the user knows it
}

// InShare returns a place in a share. Messages call it shown.
func InShare(c *client.Client, name, shown string) Place { return Place{share{c}, name, shown} }

// OnDisk returns a place below a local folder. Messages call it shown.
func OnDisk(root *os.Root, name, shown string) Place { return Place{disk{root}, name, shown} }

// Join returns a place within this one.
func (p Place) Join(name string) Place {
	return Place{p.files, path.Join(p.name, name), path.Join(p.shown, name)}
}

const private = 0o600

type share struct{ *client.Client }

func (s share) put(name string, data []byte) error { return s.WriteFile(name, data, private) }
func (share) syncDir(string) error                 { return nil }

func (s share) create(name string) (io.WriteCloser, error) {
	return s.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, private)
}

type disk struct{ *os.Root }

func (d disk) ReadLink(name string) (string, error) { return d.Readlink(name) }
func (d disk) Open(name string) (fs.File, error)    { return d.Root.Open(name) }

func (d disk) ReadDir(name string) ([]fs.DirEntry, error) {
	dir, err := d.Root.Open(name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}

type syncedFile struct{ *os.File }

func (f syncedFile) Close() error { return errors.Join(f.Sync(), f.File.Close()) }

func (d disk) create(name string) (io.WriteCloser, error) {
	f, err := d.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, private)
	return syncedFile{f}, err
}

func (d disk) put(name string, data []byte) error {
	f, err := d.create(name)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

func (d disk) syncDir(name string) error {
	dir, err := d.Root.Open(name)
	if err != nil {
		return err
	}
	return syncedFile{dir}.Close()
}
