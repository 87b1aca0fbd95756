package filetree

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// smallFile is the most that is copied in one piece.
	smallFile  = 128 << 10
	bufferSize = 1 << 20
	// partialPrefix names a file until it is whole.
	partialPrefix = ".terrace-partial-"
)

var (
	errSpecial  = errors.New("not a regular file, a folder or a symlink")
	errInTheWay = errors.New("exists, and is not a regular file or a symlink")
)

// copying is the copy of one tree.
type copying struct {
	*Work
	from, to Place
	// ready holds the target folders that can take files, each with whether it is new.
	ready sync.Map
}

// Copy copies what info describes, with all below it, keeping permissions and times of modification.
// Symlinks stay symlinks. A file gets its name only once it is whole and durable.
func (w *Work) Copy(from Place, info fs.FileInfo, to Place) {
	c := &copying{Work: w, from: from, to: to}
	t := w.list(from, info)
	levels := t.levels()
	for _, level := range levels {
		w.each(level, c.makeFolder)
	}
	w.each(t.files, c.copyItem)
	for _, level := range slices.Backward(levels) {
		w.each(level, c.finishFolder)
	}
	if w.Done.Files.Load()+w.Done.Folders.Load() > 0 {
		w.ok(to, to.files.syncDir(path.Dir(to.name)))
	}
}

// parent reports whether an item's folder is ready, and whether it is new. What lies below a folder
// that failed is left out, so nothing is written through a symlink that was in its place.
func (c *copying) parent(it item) (ready, fresh bool) {
	if it.name == "." {
		return true, false
	}
	made, ready := c.ready.Load(path.Dir(it.name))
	return ready, made == true
}

func (c *copying) makeFolder(it item) {
	if ready, _ := c.parent(it); !ready {
		return
	}
	to := c.to.Join(it.name)
	err := to.files.Mkdir(to.name, 0o700)
	made := err == nil
	if errors.Is(err, fs.ErrExist) {
		var found fs.FileInfo
		if found, err = to.files.Lstat(to.name); err == nil && !found.IsDir() {
			err = syscall.ENOTDIR
		}
	}
	if c.ok(to, err) {
		c.ready.Store(it.name, made)
	}
}

// finishFolder leaves alone the permissions and times of a folder that was there before.
func (c *copying) finishFolder(it item) {
	made, ready := c.ready.Load(it.name)
	if !ready {
		return
	}
	to := c.to.Join(it.name)
	err := to.files.syncDir(to.name)
	if err == nil && made == true {
		err = setAttrs(to.files, to.name, it.info.Mode()&(fs.ModePerm|fs.ModeSetgid|fs.ModeSticky), it.info.ModTime())
	}
	if c.ok(to, err) {
		c.Done.Folders.Add(1)
	}
}

func setAttrs(in files, name string, mode fs.FileMode, mtime time.Time) error {
	if err := in.Chtimes(name, time.Time{}, mtime); err != nil {
		return err
	}
	return in.Chmod(name, mode)
}

func (c *copying) copyItem(it item) {
	from, to := c.from.Join(it.name), c.to.Join(it.name)
	ready, fresh := c.parent(it)
	if !ready || !fresh && !c.ok(to, replaceable(to)) {
		return
	}
	partial := Place{to.files, path.Join(path.Dir(to.name), partialPrefix+rand.Text()), to.shown}
	var whole bool
	switch it.info.Mode().Type() {
	case 0:
		// Setuid and setgid are dropped, since the owner is not kept.
		whole = c.copyBytes(from, partial, it.info.Size()) &&
			c.ok(to, setAttrs(to.files, partial.name, it.info.Mode().Perm(), it.info.ModTime()))
	case fs.ModeSymlink:
		target, err := from.files.ReadLink(from.name)
		whole = c.ok(from, err) && c.ok(to, to.files.Symlink(target, partial.name))
	default:
		c.ok(from, errSpecial)
		return
	}
	if whole && c.ok(to, to.files.Rename(partial.name, to.name)) {
		c.Done.Files.Add(1)
	} else if !errors.Is(context.Cause(c.ctx), syscall.ETIMEDOUT) {
		_ = to.files.Remove(partial.name) // it may never have been made
	}
}

// replaceable keeps a rename from putting a file in the place of a device such as /dev/null.
func replaceable(p Place) error {
	found, err := p.files.Lstat(p.name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && found.Mode().Type()&^fs.ModeSymlink != 0 {
		return errInTheWay
	}
	return err
}

func (c *copying) copyBytes(from, to Place, size int64) bool {
	if size <= smallFile {
		data, err := from.files.ReadFile(from.name)
		if !c.ok(from, err) || !c.ok(to, to.files.put(to.name, data)) {
			return false
		}
		c.Done.Bytes.Add(int64(len(data)))
		return true
	}
	if size > 8*bufferSize {
		c.large <- struct{}{}
		defer func() { <-c.large }()
	}
	in, err := from.files.Open(from.name)
	if !c.ok(from, err) {
		return false
	}
	defer in.Close()
	out, err := to.files.create(to.name)
	if !c.ok(to, err) {
		return false
	}
	readErr, writeErr := c.stream(out, in, make([]byte, min(size, bufferSize)))
	writeErr = cmp.Or(writeErr, out.Close())
	return c.ok(from, readErr) && c.ok(to, writeErr)
}

// stream is io.CopyBuffer that counts, can be stopped, and says which side failed.
func (c *copying) stream(out io.Writer, in io.Reader, buf []byte) (readErr, writeErr error) {
	for c.ctx.Err() == nil {
		n, err := in.Read(buf)
		if _, err := out.Write(buf[:n]); err != nil {
			return nil, err
		}
		if c.Done.Bytes.Add(int64(n)); errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return err, nil
		}
	}
	return c.ctx.Err(), nil
}
