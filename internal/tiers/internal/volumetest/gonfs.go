package volumetest

import (
	"context"
	"encoding/binary"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	gonfs "github.com/willscott/go-nfs"
	"github.com/willscott/go-nfs/file"
)

var quiet = sync.OnceFunc(func() { gonfs.Log.SetLevel(gonfs.PanicLevel) })

// GoNFS exports a folder with go-nfs, a server that shares no code with Terrace's client, and
// returns its address. MOUNT is on the same port. It needs no root: owners are kept in memory.
func GoNFS(t testing.TB, dir string) string {
	quiet()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	disk := &ownedFS{Filesystem: osfs.New(dir), dir: dir}
	go func() { _ = gonfs.Serve(l, &handler{disk: disk, numbers: make(map[string]int)}) }()
	return l.Addr().String()
}

// handler numbers each path, and retires the number when its file is removed.
type handler struct {
	disk *ownedFS

	mu      sync.Mutex // guards the fields below
	numbers map[string]int
	paths   [][]string
}

func (h *handler) Mount(context.Context, net.Conn, gonfs.MountRequest) (gonfs.MountStatus, billy.Filesystem, []gonfs.AuthFlavor) {
	return gonfs.MountStatusOk, h.disk, []gonfs.AuthFlavor{gonfs.AuthFlavorUnix}
}

func (h *handler) Change(billy.Filesystem) billy.Change                          { return h.disk }
func (h *handler) FSStat(context.Context, billy.Filesystem, *gonfs.FSStat) error { return nil }
func (h *handler) HandleLimit() int                                              { return 1 << 20 }

func (h *handler) ToHandle(_ billy.Filesystem, path []string) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	n, ok := h.numbers[filepath.Join(path...)]
	if !ok {
		n = len(h.paths)
		h.numbers[filepath.Join(path...)] = n
		h.paths = append(h.paths, slices.Clone(path))
	}
	return binary.BigEndian.AppendUint32(nil, uint32(n))
}

func (h *handler) FromHandle(handle []byte) (billy.Filesystem, []string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(handle) == 4 {
		n := int(binary.BigEndian.Uint32(handle))
		if n < len(h.paths) && h.numbers[filepath.Join(h.paths[n]...)] == n {
			return h.disk, slices.Clone(h.paths[n]), nil
		}
	}
	return nil, nil, fs.ErrNotExist
}

func (h *handler) InvalidateHandle(_ billy.Filesystem, handle []byte) error {
	_, path, err := h.FromHandle(handle)
	if err == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.numbers, filepath.Join(path...))
	}
	return err
}

// ownedFS adds the changes that osfs lacks. Files belong to root until they are given away.
type ownedFS struct {
	billy.Filesystem
	dir    string
	owners sync.Map // file.FileInfo by path
}

type ownedInfo struct {
	fs.FileInfo
	owner file.FileInfo
}

func (i ownedInfo) Sys() any { return i.owner }

func (o *ownedFS) Stat(name string) (fs.FileInfo, error) { return o.Lstat(name) }

func (o *ownedFS) Lstat(name string) (fs.FileInfo, error) {
	info, err := o.Filesystem.Lstat(name)
	if err != nil {
		return nil, err
	}
	owner, _ := o.owners.LoadOrStore(name, file.FileInfo{Nlink: 1})
	return ownedInfo{info, owner.(file.FileInfo)}, nil
}

func (o *ownedFS) Lchown(name string, uid, gid int) error { return o.Chown(name, uid, gid) }

func (o *ownedFS) Chown(name string, uid, gid int) error {
	o.owners.Store(name, file.FileInfo{Nlink: 1, UID: uint32(uid), GID: uint32(gid)})
	return nil
}

func (o *ownedFS) Chmod(name string, mode fs.FileMode) error {
	return os.Chmod(filepath.Join(o.dir, name), mode)
}

func (o *ownedFS) Chtimes(name string, atime, mtime time.Time) error {
	return os.Chtimes(filepath.Join(o.dir, name), atime, mtime)
}
