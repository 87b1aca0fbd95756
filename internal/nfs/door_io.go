package nfs

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/data"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
)

// quietTicks is how long after its last write a file is taken to be closed, by a caller with no CLOSE.
const quietTicks = 2

// gatewayOpens has the opens that stand in for those of such callers. Without them, each write would
// be sealed as a version.
type gatewayOpens struct {
	readers atomic.Uint64 // tells their owners apart

	mu      sync.Mutex // comes before the state table's
	writers map[namespace.ID]*standIn
}

type standIn struct {
	busy  int
	quiet *time.Timer
}

// whileOpen runs a change with the current file open for writing, and leaves it so for a while.
func (g *gateway) whileOpen(c *compound, change func() error) error {
	ino, err := c.regular()
	if err == nil {
		_, err = c.mutable()
	}
	if err == nil {
		err = c.mayUse(ino, nfs4.ShareWrite)
	}
	if err != nil {
		return err
	}
	w, err := g.openForWriting(ino.ID)
	if err != nil {
		return err
	}
	defer func() {
		g.opens.mu.Lock()
		defer g.opens.mu.Unlock()
		w.busy--
		w.quiet.Reset(g.quietTime())
	}()
	return change()
}

func (g *gateway) quietTime() time.Duration {
	return quietTicks * cmp.Or(g.server.opts.Tick, time.Second)
}

func (g *gateway) openForWriting(id namespace.ID) (*standIn, error) {
	o := &g.opens
	o.mu.Lock()
	defer o.mu.Unlock()
	w := o.writers[id]
	if w == nil {
		sid, _, err := g.server.state.Open(g.client, state.OpenRequest{File: id, Access: nfs4.ShareWrite})
		if err != nil {
			return nil, err
		}
		w = new(standIn)
		w.quiet = time.AfterFunc(g.quietTime(), func() {
			o.mu.Lock()
			defer o.mu.Unlock()
			if w.busy == 0 && o.writers[id] == w {
				delete(o.writers, id)
				_ = g.server.state.Close(g.client, id, sid)
			}
		})
		o.writers[id] = w
	}
	w.busy++
	return w, nil
}

func (v *visitor) SetAttr(ctx context.Context, id namespace.ID, changes namespace.Changes, size *int64) error {
	return v.do(ctx, nfs4.OpSetAttr, id, func(c *compound) error {
		ino, err := c.inode()
		if err == nil {
			_, err = c.mutable()
		}
		if err != nil {
			return err
		}
		set := func() error { return c.applyAttrs(ino, nfs4.AnonymousStateID, &newAttrs{Changes: changes, size: size}) }
		switch {
		case size == nil:
			return set()
		case uint64(*size) > maxFileSize:
			return nfs4.ErrFBig
		}
		return v.whileOpen(c, set) // writes are likely to follow, and are of the same version
	})
}

func (v *visitor) Read(ctx context.Context, id namespace.ID, p []byte, offset int64) (n int, eof bool, err error) {
	err = v.do(ctx, nfs4.OpRead, id, func(c *compound) error {
		err := c.state.AfterGrace()
		if err == nil {
			_, err = c.readable(nfs4.AnonymousStateID)
		}
		if err == nil {
			c.used(id)
			n, eof, err = c.data.Read(c.actor(), id, p, int64(min(uint64(offset), maxFileSize)))
		}
		return err
	})
	return n, eof, err
}

func checkRange(p []byte, offset int64) error {
	if offset < 0 || offset > maxFileSize-int64(len(p)) {
		return nfs4.ErrFBig
	}
	return nil
}

func (v *visitor) Write(ctx context.Context, id namespace.ID, p []byte, offset int64, sync bool) (uint64, error) {
	var verifier data.Verifier
	err := v.do(ctx, nfs4.OpWrite, id, func(c *compound) error {
		if err := checkRange(p, offset); err != nil {
			return err
		}
		return v.whileOpen(c, func() (err error) {
			verifier, err = c.data.Write(c.actor(), id, p, offset, sync)
			return err
		})
	})
	return uint64(verifier), err
}

func (v *visitor) Commit(ctx context.Context, id namespace.ID) (uint64, error) {
	var verifier data.Verifier
	err := v.do(ctx, nfs4.OpCommit, id, func(c *compound) (err error) {
		if _, err = c.regular(); err == nil {
			verifier, err = c.data.Commit(id)
		}
		return err
	})
	return uint64(verifier), err
}

// openFile is a visitor's open for reading.
type openFile struct {
	*visitor
	id  namespace.ID
	sid nfs4.StateID
}

func (v *visitor) Open(ctx context.Context, id namespace.ID) (door.File, *namespace.Inode, error) {
	f := &openFile{visitor: v, id: id}
	req := state.OpenRequest{File: id, Owner: strconv.FormatUint(v.opens.readers.Add(1), 36), Access: nfs4.ShareRead}
	var ino *namespace.Inode
	waited := false
	err := v.do(ctx, nfs4.OpOpen, id, func(c *compound) (err error) {
		if ino, err = c.inode(); err == nil {
			err = c.permitOpen(&openArgs{access: req.Access}, ino)
		}
		if err == nil && !c.cred().May(ino, namespace.Read) { // no kernel stands between to allow only running it
			err = namespace.ErrAccess
		}
		// Linux reports the writes that it made under a delegation only after returning that. To a reader,
		// the report would look like a further write. It comes before the layout does.
		if err == nil && waited {
			err = c.state.RecallLayouts(id, true, func(l state.Layout) bool { return l.Write })
		}
		if err == nil {
			f.sid, _, err = c.state.Open(c.client, req)
			waited = waited || later.Is(err) && !c.state.InGrace()
		}
		if err != nil {
			return err
		}
		if ino, err = c.stat(); err != nil { // it may have been written, or removed, before the open was on record
			f.Close()
			return err
		}
		c.used(id)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return f, ino, nil
}

func (f *openFile) ReadAt(ctx context.Context, p []byte, offset int64) (n int, err error) {
	err = f.do(ctx, nfs4.OpRead, f.id, func(c *compound) (err error) {
		n, _, err = c.data.Read(c.actor(), f.id, p, int64(min(uint64(offset), maxFileSize)))
		return err
	})
	return n, err
}

func (f *openFile) Close() { _ = f.server.state.Close(f.client, f.id, f.sid) }
