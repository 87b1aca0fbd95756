package export

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// linkedFile is a file of which some names are yet to come.
type linkedFile struct {
	mu    sync.Mutex
	names uint32 // so far
	made  bool
}

// putLinked makes a file in the workshop, and links it from there, since the folder of its first name
// may have been closed to us by now. It forgets the file with its last name.
func (e *Export) putLinked(dir *folder, f file) {
	known, _ := e.linked.LoadOrStore(f.ID, new(linkedFile))
	l, name := known.(*linkedFile), fmt.Sprint(f.ID)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.names++; l.names == 1 {
		l.made = e.create(e.target.workshop, name, f)
	} else if !l.made {
		e.fail(f, errors.New("it is a hard link to a file that failed"))
	}
	if l.made {
		e.link(name, dir, f)
	}
	if l.names == f.Links {
		_ = unix.Unlinkat(e.target.workshop, name, 0) // or else it goes at the end
		e.linked.Delete(f.ID)
	}
}

// link gives a file in the workshop its name. Where the file system will not, it writes the file again.
func (e *Export) link(name string, dir *folder, f file) {
	switch err := unix.Linkat(e.target.workshop, name, dir.fd, string(f.Name), 0); {
	case err == nil:
	case !isAny(err, unix.EPERM, unix.EOPNOTSUPP, unix.EMLINK):
		e.failToWrite(f, err)
		return
	case !e.create(dir.fd, string(f.Name), f):
		return
	case f.ID != e.top.ID:
		e.notKept("hard links", f, err, false)
	}
	e.Done.Files.Add(1)
}
