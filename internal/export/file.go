package export

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/filetree"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// attempts is how often a file is read that keeps changing or moving.
const attempts = 3

var (
	errChanging = errors.New("it kept changing while it was read; it is exported, but may mix old bytes with new")
	specials    = map[namespace.Type]uint32{
		namespace.BlockDevice: unix.S_IFBLK, namespace.CharDevice: unix.S_IFCHR, namespace.Socket: unix.S_IFSOCK, namespace.FIFO: unix.S_IFIFO,
	}
)

// create makes anything but a folder, and reports whether it is there.
func (e *Export) create(dir int, name string, f file) bool {
	var err error
	switch kind := specials[namespace.Type(f.Type)]; {
	case f.is(namespace.Regular):
		return e.createRegular(dir, name, f)
	case f.is(namespace.Symlink):
		err = unix.Symlinkat(string(f.Target), dir, name)
	case kind == 0:
		err = fmt.Errorf("type %d is unknown", f.Type)
	default:
		err = unix.Mknodat(dir, name, kind|privateFile, int(unix.Mkdev(uint32(f.Device>>32), uint32(f.Device))))
		if errors.Is(err, unix.EPERM) && !e.root {
			err = fmt.Errorf("only root can make a device: %w", err)
		}
	}
	if err != nil {
		e.failToWrite(f, err)
		return false
	}
	e.setAttrs(local{dir, name}, f)
	return true
}

func (e *Export) createRegular(dir int, name string, f file) bool {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, privateFile)
	if err != nil {
		e.failToWrite(f, err)
		return false
	}
	out := &sparseFile{file: os.NewFile(uintptr(fd), name), written: &e.Done.Bytes}
	if err = e.download(out, &f); errors.Is(err, errChanging) {
		e.fail(f, err)
		err = nil
	}
	if err == nil {
		e.setAttrs(opened(fd), f)
	}
	switch out.note(out.file.Close()); {
	case out.err != nil:
		e.failToWrite(f, filetree.Cause(out.err))
	case err != nil:
		e.failToRead(f, err)
	default:
		e.countChecked(f)
		return true
	}
	e.Done.Bytes.Add(-out.size)
	_ = unix.Unlinkat(dir, name, 0) // its failure has been reported
	return false
}

func (e *Export) countChecked(f file) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if f.Checksum != 0 {
		e.result.Verified++
	} else if f.Size > 0 {
		e.result.Unverified++
	}
}

// download writes one version of a file, and leaves f describing that version. Without a checksum, only a
// second look at the file shows that nobody wrote it meanwhile.
func (e *Export) download(out *sparseFile, f *file) (err error) {
	if f.Open {
		if f.Node, err = e.opts.From.Node(e.ctx, f.ID); err != nil {
			return err
		}
	}
	for attempt := 1; ; attempt++ {
		err := e.readAnyCopy(out, f.Node)
		if out.err != nil || err == nil && (f.Checksum != 0 || f.Size == 0) {
			return err
		}
		now, gone := e.opts.From.Node(e.ctx, f.ID)
		if gone != nil {
			return gone
		}
		same := now.Change == f.Change && now.Size == f.Size && now.Mtime == f.Mtime
		switch {
		case same && (err == nil || slices.Equal(now.Copies, f.Copies)), err != nil && attempt == attempts:
			return err
		case attempt == attempts:
			return errChanging
		}
		f.Node = now
	}
}

func (e *Export) readAnyCopy(out *sparseFile, f report.Node) error {
	if f.Size == 0 && !f.Lost {
		return out.reset()
	}
	var causes []string
	for _, c := range f.Copies {
		err := out.reset()
		if err == nil && f.Lost {
			err = errors.New("the file is open for writing there, and cannot be reached")
		} else if err == nil {
			err = e.opts.From.Read(e.ctx, out, f, c.ID)
		}
		if err == nil {
			err = out.finish(f.Size)
		}
		if err == nil || out.err != nil {
			return err
		}
		causes = append(causes, fmt.Sprintf("%s on %s: %v", c.Object, c.Volume, err))
	}
	if len(causes) == 0 {
		causes = append(causes, "all are damaged")
	}
	if len(f.Older) > 0 {
		causes = append(causes, "an older version is kept, which --list shows")
	}
	return fmt.Errorf("no copy can be read: %s", strings.Join(causes, "; "))
}
