package nfs4client

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/nfs4"
)

// writeOut is how much of a stream is sent to the disk at once. The file system finds room for
// that much together, so less could leave the file in pieces.
const writeOut = 8 << 20

// errLapsed says that the mds no longer counts a layout as held. That is no fault of the volume's.
var errLapsed = errors.New("the layout has lapsed")

// localCopy is a descriptor that stands in for a data server, for as long as one layout lasts.
type localCopy struct {
	file   *os.File
	node   *node
	layout *heldLayout
}

// borrowed are a layout's descriptors. Nil is kept for a copy that is not to be had.
type borrowed struct {
	mu     sync.Mutex
	copies map[loan]*localCopy
}

type loan struct {
	device DeviceID
	write  bool
}

// borrow returns a mirror's copy if that is on this host. The caller holds or shares mu.
func (n *node) borrow(ctx context.Context, l *heldLayout, m Mirror, write bool) *localCopy {
	if !n.client.opts.Bypass {
		return nil
	}
	l.local.mu.Lock()
	defer l.local.mu.Unlock()
	found, asked := l.local.copies[loan{m.Device, write}]
	if asked {
		return found
	}
	// Terrace's scope is its cluster, and its device ids begin with their volume.
	address := bypass.Address(n.client.Session().Client.Scope, binary.BigEndian.Uint32(m.Device[:]))
	req := bypass.Request{ClientID: l.clientID, Handle: []byte(n.handle), Layout: l.stateID, Write: write, Share: *n.share.Load()}
	if file, err := n.client.movers.Borrow(ctx, address, m.UID, req); err == nil {
		found = &localCopy{file, n, l}
	}
	if l.local.copies == nil {
		l.local.copies = make(map[loan]*localCopy)
	}
	l.local.copies[loan{m.Device, write}] = found
	return found
}

// close comes before the layout is given back or forgotten. The caller holds the node's mu alone.
func (b *borrowed) close() {
	for _, c := range b.copies {
		if c != nil {
			_ = c.file.Close() // what was not committed is sent again
		}
	}
	b.copies = nil
}

func (c *localCopy) Read(_ context.Context, _ Mirror, p []byte, offset int64) (int, error) {
	n, err := c.file.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, localFault(err)
}

// Write is never durable by itself: see Commit.
func (c *localCopy) Write(_ context.Context, _ Mirror, p []byte, offset int64, _ bool) (uint64, error) {
	_, err := c.file.WriteAt(p, offset)
	if end := offset + maxIO; len(p) == maxIO && end%writeOut < maxIO { // a stream: keep the disk busy, so that the commit is short
		_ = unix.SyncFileRange(int(c.file.Fd()), (end/writeOut-1)*writeOut, writeOut, unix.SYNC_FILE_RANGE_WRITE)
	}
	return 0, localFault(err)
}

// Commit syncs, and then has the mds confirm the layout. A descriptor cannot be fenced, so a write
// may have gone to an object that the file has left. The mds leaves one only after the layout has
// ended, so if that still stands, any later copy has these bytes.
func (c *localCopy) Commit(context.Context, Mirror) (uint64, error) {
	if err := c.file.Sync(); err != nil {
		_ = c.file.Close() // Linux drops the pages that it could not write, and a second sync would succeed
		return 0, localFault(err)
	}
	client := c.node.client
	err := client.retry(client.ctx, func() error {
		confirm := At(c.node.handle)
		confirm.LayoutCommit(c.layout.stateID, c.layout.written)
		if err := client.try(client.ctx, confirm); !errors.Is(err, nfs4.ErrGrace) {
			return err
		}
		return errLapsed
	})
	if err != nil {
		return 0, errLapsed
	}
	c.layout.written = 0
	return 0, nil
}

func localFault(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return nfs4.ErrNoSpc
	case errors.Is(err, unix.EFBIG): // this process's own limit, perhaps
		return ErrBarred
	}
	return nfs4.ErrIO
}
