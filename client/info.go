package client

import (
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
)

var types = map[nfs4client.Type]fs.FileMode{
	nfs4client.Dir: fs.ModeDir, nfs4client.Symlink: fs.ModeSymlink, nfs4client.Socket: fs.ModeSocket,
	nfs4client.FIFO: fs.ModeNamedPipe, nfs4client.BlockDevice: fs.ModeDevice, nfs4client.CharDevice: fs.ModeDevice | fs.ModeCharDevice,
}

var specialBits = [...]struct {
	mode fs.FileMode
	unix uint32
}{{fs.ModeSetuid, syscall.S_ISUID}, {fs.ModeSetgid, syscall.S_ISGID}, {fs.ModeSticky, syscall.S_ISVTX}}

func unixMode(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for _, b := range specialBits {
		if mode&b.mode != 0 {
			bits |= b.unix
		}
	}
	return bits
}

// info is an fs.FileInfo.
type info struct {
	name  string
	attrs *nfs4client.Attrs
}

func (i info) Name() string       { return path.Base(i.name) }
func (i info) Size() int64        { return i.attrs.Size }
func (i info) ModTime() time.Time { return i.attrs.Mtime }
func (i info) IsDir() bool        { return i.attrs.Type == nfs4client.Dir }
func (i info) String() string     { return fs.FormatFileInfo(i) }

func (i info) Mode() fs.FileMode {
	mode := types[i.attrs.Type] | fs.FileMode(i.attrs.Mode).Perm()
	for _, b := range specialBits {
		if i.attrs.Mode&b.unix != 0 {
			mode |= b.mode
		}
	}
	return mode
}

// Sys returns a *syscall.Stat_t with the inode number, permission bits, owner, group and size.
func (i info) Sys() any {
	return &syscall.Stat_t{Ino: i.attrs.FileID, Mode: i.attrs.Mode, Uid: i.attrs.UID, Gid: i.attrs.GID, Size: i.attrs.Size}
}

// entry is an fs.DirEntry.
type entry struct {
	info   // named without its folder
	client *Client
	dir    string
}

func (e entry) Type() fs.FileMode { return types[e.attrs.Type] }
func (e entry) String() string    { return fs.FormatDirEntry(e) }

// Info asks again only for what the server left out of the listing, as it does for a file being written.
func (e entry) Info() (fs.FileInfo, error) {
	if have := e.attrs.Have; have.Has(nfs4.AttrSize) && have.Has(nfs4.AttrTimeModify) && have.Has(nfs4.AttrMode) {
		return e.info, nil
	}
	return e.client.Lstat(path.Join(e.dir, e.name))
}
