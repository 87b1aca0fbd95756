package tiers

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/mountinfo"
)

// localTimeout bounds the look at one folder, since a link can lead onto a dead mount.
const localTimeout = 3 * time.Second

// localTypes are the file systems that are known to be on this machine's own devices.
var localTypes = []string{
	"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "jfs", "overlay", "tmpfs", "ramfs", "rootfs",
}

// OpenLocal returns a volume as a folder, if its marker is in this machine's file system. A folder
// volume is looked for at its path; an export of tier nvme, at its export path and at the root of
// each local mount.
func OpenLocal(spec Spec, marker Marker) (Volume, bool) {
	u, err := parseURL(spec)
	switch {
	case err != nil:
		return nil, false
	case spec.Source != "":
		return openLocalSource(spec)
	case isFolder(spec):
		return tryFolder(newFolder(spec.Name, u.Path, marker), func(string) bool { return true })
	case u.Scheme != "nfs" || spec.Tier != NVMe:
		return nil, false
	}
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, false
	}
	mounts := parseMounts(string(table))
	paths := []string{filepath.Clean("/" + u.Path)}
	for _, m := range mounts {
		paths = append(paths, m.path)
	}
	for _, path := range paths {
		if !mounts.isLocal(path) {
			continue
		}
		if v, ok := tryFolder(newFolder(spec.Name, path, marker), mounts.isLocal); ok {
			return v, true
		}
	}
	return nil, false
}

// openLocalSource finds an adopted folder by its root's identity. An adopted export is only ever read by NFS.
func openLocalSource(spec Spec) (Volume, bool) {
	if !isFolder(spec) {
		return nil, false
	}
	ctx, cancel := context.WithTimeout(context.Background(), localTimeout)
	defer cancel()
	v, err := Open(spec, Marker{})
	if err == nil {
		_, err = v.Probe(ctx) // it holds nothing open
	}
	return v, err == nil
}

// tryFolder returns f if its real path is accepted, it has its marker and this process may use it.
func tryFolder(f *folder, accept func(path string) bool) (Volume, bool) {
	usable := make(chan bool, 1)
	go func() {
		path, err := filepath.EvalSymlinks(f.path)
		if err != nil || !accept(path) {
			usable <- false
			return
		}
		const all = unix.R_OK | unix.W_OK | unix.X_OK
		err = unix.Faccessat(unix.AT_FDCWD, filepath.Join(path, objectsDir), all, unix.AT_EACCESS)
		if errors.Is(err, fs.ErrNotExist) {
			err = unix.Faccessat(unix.AT_FDCWD, path, all, unix.AT_EACCESS)
		}
		if err == nil {
			_, err = f.Probe(context.Background())
		}
		usable <- err == nil
	}()
	select {
	case ok := <-usable:
		if ok {
			return f, true
		}
	case <-time.After(localTimeout):
	}
	_ = f.Close()
	return nil, false
}

type mountPoint struct {
	path  string
	local bool
}

type mountTable []mountPoint

// parseMounts reads the format of /proc/self/mountinfo (proc(5)).
func parseMounts(text string) mountTable {
	var mounts mountTable
	for _, m := range mountinfo.Parse(text) {
		mounts = append(mounts, mountPoint{m.Point, slices.Contains(localTypes, m.Type)})
	}
	return mounts
}

// isLocal reports whether the mount that holds a path is local, without touching the path.
func (t mountTable) isLocal(path string) bool {
	var holder mountPoint
	for _, m := range t {
		// Of two mounts in one place, the later covers the earlier.
		if strings.HasPrefix(path+"/", strings.TrimSuffix(m.path, "/")+"/") && len(m.path) >= len(holder.path) {
			holder = m
		}
	}
	return holder.local
}
