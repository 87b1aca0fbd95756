package nfs3gateway

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"path"

	"github.com/go-git/go-billy/v5"
	gonfs "github.com/willscott/go-nfs"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// go-nfs answers MNT, READLINK and FSSTAT, once the caller's right to them has been checked. Each of
// its other procedures has a fault that no file system under it can mend: it gives the mtime as the
// ctime, by which clients judge their caches; it never syncs; it grants all access; it sorts a whole
// folder for each page; it truncates on create; it loses the cause of an error; or it states limits
// that are not ours.

// It would log each time that a view withholds attributes.
func init() { gonfs.Log.SetLevel(gonfs.PanicLevel) }

// forward has a go-nfs server of its own answer a call with one argument. That is encoded afresh, since
// the library believes any length.
func (c *call) forward(program, number uint32, arg []byte, v *view) error {
	ours, theirs := net.Pipe()
	conn := rpc.NewConn(ours, nil)
	defer conn.Close()
	_ = (&gonfs.Server{Handler: v, Context: c.ctx}).Serve(&oneConn{conn: theirs}) // it returns at once, and serves on
	var status nfs4.Status
	err := conn.Call(c.ctx, rpc.Call{
		Program: program, Version: version, Procedure: number,
		Args: func(w *xdr.Writer) { w.Opaque(arg) },
		Result: func(r *xdr.Reader) {
			status = nfs4.Status(r.Uint32())
			c.w.Fixed(r.Fixed(r.Len()))
		},
	})
	switch {
	case err != nil && c.ctx.Err() != nil:
		return nfs4.ErrDelay
	case err == nil && status != nfs4.OK:
		return status
	}
	return err
}

// oneConn is a listener with a single connection.
type oneConn struct{ conn net.Conn }

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}
func (*oneConn) Close() error   { return nil }
func (*oneConn) Addr() net.Addr { return new(net.TCPAddr) }

func (c *call) readLink() error {
	ino, err := c.stat(c.readHandle())
	if err != nil {
		return err
	}
	if ino.Type != namespace.Symlink {
		return nfs4.ErrInval
	}
	return c.forward(nfsProgram, procReadLink, c.door.Handle(ino.ID), &view{call: c, id: ino.ID, target: ino.Target})
}

func (c *call) fsStat() error {
	id := c.readHandle()
	if err := c.decoded(); err != nil {
		return err
	}
	usage, err := c.user.Usage(c.ctx, id)
	if err != nil {
		return err
	}
	return c.forward(nfsProgram, procFSStat, c.door.Handle(id), &view{call: c, id: id, usage: usage})
}

// view is the go-billy file system, and the go-nfs handler, for one call. Its root is the call's file.
type view struct {
	billy.Filesystem // nil: the forwarded procedures use only the methods below

	call   *call
	id     namespace.ID
	target string
	usage  door.Usage
}

func (v *view) Join(names ...string) string     { return path.Join(names...) }
func (v *view) Readlink(string) (string, error) { return v.target, nil }

// Lstat withholds the attributes, which a reply may lack, so that go-nfs cannot misreport them.
func (v *view) Lstat(string) (fs.FileInfo, error) { return nil, errors.ErrUnsupported }

func (v *view) Mount(context.Context, net.Conn, gonfs.MountRequest) (gonfs.MountStatus, billy.Filesystem, []gonfs.AuthFlavor) {
	return gonfs.MountStatusOk, v, []gonfs.AuthFlavor{gonfs.AuthFlavorUnix}
}

func (v *view) FSStat(_ context.Context, _ billy.Filesystem, s *gonfs.FSStat) error {
	s.TotalSize, s.FreeSize, s.AvailableSize = uint64(v.usage.Bytes), uint64(v.usage.FreeBytes), uint64(v.usage.FreeBytes)
	s.TotalFiles, s.FreeFiles, s.AvailableFiles = uint64(v.usage.Files), uint64(v.usage.FreeFiles), uint64(v.usage.FreeFiles)
	return nil
}

func (v *view) ToHandle(billy.Filesystem, []string) []byte            { return v.call.door.Handle(v.id) }
func (v *view) FromHandle([]byte) (billy.Filesystem, []string, error) { return v, nil, nil }
func (v *view) InvalidateHandle(billy.Filesystem, []byte) error       { return nil }
func (v *view) HandleLimit() int                                      { return 1 }
func (v *view) Change(billy.Filesystem) billy.Change                  { return nil }
