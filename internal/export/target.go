package export

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/filetree"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

const (
	privateFolder = 0o700
	privateFile   = 0o600
	// workshopPrefix names the folder that shows an export to be unfinished.
	workshopPrefix = ".terrace-unfinished-"
	openFolder     = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC
)

// target is the local folder of an export.
type target struct {
	dir int
	// workshop is a private folder in dir, where the files that have several names are made.
	workshop     int
	workshopName string
}

// takeTarget makes or opens the local folder. Any failure is the fault of the name that was given.
func takeTarget(name string, top file) (*target, error) {
	if name == "" {
		return nil, report.BadInput("the local folder's name is empty")
	}
	t := &target{dir: -1, workshop: -1, workshopName: workshopPrefix + rand.Text()}
	if err := t.take(name, top); err != nil {
		t.close()
		return nil, report.BadInput("%q: %w", name, filetree.Cause(err))
	}
	return t, nil
}

func (t *target) take(name string, top file) (err error) {
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(name)), 0o777); err != nil {
		return err
	}
	if err := unix.Mkdir(name, privateFolder); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	if t.dir, err = unix.Open(name, openFolder, 0); err != nil {
		return err
	}
	if top.is(namespace.Dir) {
		err = t.closeToOthers()
	} else if unix.Fstatat(t.dir, string(top.Name), new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) == nil {
		err = fmt.Errorf("it has a %q already, and an export overwrites nothing", top.Name)
	}
	if err == nil {
		t.workshop, err = makeFolder(t.dir, t.workshopName)
	}
	if err == nil {
		dropACLs(t.workshop)
	}
	return err
}

// closeToOthers keeps other users from reading or changing the tree while it is made. It leaves alone a
// folder that is not empty.
func (t *target) closeToOthers() error {
	if names, err := firstNames(t.dir); err != nil || len(names) > 0 {
		return cmp.Or(err, errors.New("it is not empty, and an export overwrites nothing"))
	}
	// These fail in someone else's folder, which is then reported with its other attributes.
	_ = unix.Fchown(t.dir, os.Geteuid(), -1)
	_ = unix.Fchmod(t.dir, privateFolder)
	dropACLs(t.dir)
	return nil
}

// dropACLs keeps new files from inheriting access that the originals did not give.
func dropACLs(dir int) {
	_ = unix.Fremovexattr(dir, "system.posix_acl_default") // most folders have none
	_ = unix.Fremovexattr(dir, "system.posix_acl_access")
}

// firstNames returns some of the names in a folder, and none only if it is empty.
func firstNames(dir int) ([]string, error) {
	fd, err := unix.Openat(dir, ".", openFolder, 0)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), ".")
	defer f.Close()
	names, err := f.Readdirnames(page)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return names, err
}

func makeFolder(parent int, name string) (fd int, err error) {
	if err := unix.Mkdirat(parent, name, privateFolder); err != nil {
		return -1, err
	}
	return unix.Openat(parent, name, openFolder|unix.O_NOFOLLOW, 0)
}

// syncAll is one sync for the whole tree, which is far faster than one for each file.
func (t *target) syncAll() error {
	if err := unix.Syncfs(t.dir); err != nil {
		return fmt.Errorf("the files may not be durable: %w", err)
	}
	return nil
}

func (t *target) removeWorkshop() error {
	for {
		names, err := firstNames(t.workshop)
		for _, name := range names {
			err = cmp.Or(err, unix.Unlinkat(t.workshop, name, 0))
		}
		if err == nil && len(names) == 0 {
			err = unix.Unlinkat(t.dir, t.workshopName, unix.AT_REMOVEDIR)
		}
		if err != nil {
			return fmt.Errorf("removing %s: %w", t.workshopName, err)
		} else if len(names) == 0 {
			return nil
		}
	}
}

func (t *target) close() {
	_ = unix.Close(t.dir) // both were only read, if they were opened
	_ = unix.Close(t.workshop)
}
