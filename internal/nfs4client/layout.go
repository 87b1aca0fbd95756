package nfs4client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/nfs4"
)

// DataServer does I/O on a device. An error that wraps an nfs4.Status is reported to the mds as
// that, and any other as a failure to connect.
type DataServer interface {
	// Read returns fewer bytes than p holds only at the end of the file.
	Read(ctx context.Context, m Mirror, p []byte, offset int64) (int, error)
	// Write writes all of p, durably if stable is set.
	Write(ctx context.Context, m Mirror, p []byte, offset int64, stable bool) (verifier uint64, err error)
	Commit(ctx context.Context, m Mirror) (verifier uint64, err error)
}

// errNoLayout sends I/O through the mds.
var errNoLayout = errors.New("no layout")

type heldLayout struct {
	clientID      uint64 // it lapses when the server forgets this
	stateID       nfs4.StateID
	returnOnClose bool
	read          []Mirror // best first
	write         *Mirror
	// written is the end of what has been written since the last LAYOUTCOMMIT.
	written int64
}

func sameState(a, b nfs4.StateID) bool { return a.Boot == b.Boot && a.Serial == b.Serial }

// The methods of node in this file need its mu.

func (n *node) held() *heldLayout {
	if n.layout != nil && n.layout.clientID != n.client.Session().Client.ClientID {
		n.layout = nil
	}
	return n.layout
}

func (n *node) keep(got *Layout) {
	if l := n.held(); l == nil || !sameState(l.stateID, got.StateID) {
		n.layout = &heldLayout{clientID: n.client.Session().Client.ClientID, stateID: got.StateID}
	}
	l := n.layout
	l.stateID.Seq, l.returnOnClose = max(l.stateID.Seq, got.StateID.Seq), l.returnOnClose || got.ReturnOnClose
	l.read = slices.SortedStableFunc(slices.Values(got.Mirrors), func(a, b Mirror) int { return cmp.Compare(b.Efficiency, a.Efficiency) })
	if got.Mode == nfs4.IOReadWrite && len(l.read) == 1 { // with more, the mds does the mirroring
		l.write = &l.read[0]
	}
}

// layoutFor returns a layout that allows a mode, asking once if need be.
func (f *File) layoutFor(ctx context.Context, mode nfs4.IOMode) (*heldLayout, error) {
	usable := func(l *heldLayout) bool { return l != nil && (mode == nfs4.IORead || l.write != nil) }
	l := f.held()
	if usable(l) {
		return l, nil
	}
	if f.client.opts.DataServer == nil {
		return nil, errNoLayout
	}
	var got *Layout
	var err error
	if l == nil {
		err = f.try(ctx, func(c *Compound, open nfs4.StateID) { c.CacheThis, got = true, c.LayoutGet(open, mode) })
	} else {
		get := At(f.handle)
		get.CacheThis, got = true, get.LayoutGet(l.stateID, mode)
		if err = f.client.try(ctx, get); isAny(err, nfs4.ErrBadStateID, nfs4.ErrExpired) {
			f.layout, err = nil, errAgain
		}
	}
	if err == nil {
		f.keep(got)
	} else if !isAny(err, nfs4.ErrLayoutUnavailable, nfs4.ErrBadLayout, nfs4.ErrTooSmall, nfs4.ErrUnknownLayoutType) {
		return nil, err
	}
	if !usable(f.held()) {
		return nil, errNoLayout
	}
	return f.layout, nil
}

// onMirror runs one call to a data server, and describes its failure.
func (c *Client) onMirror(ctx context.Context, m Mirror, op nfs4.Op, call func(DataServer) error) *Fault {
	server, err := c.dataServer(ctx, m.Device)
	if err == nil {
		err = call(server)
	}
	if err == nil {
		return nil
	}
	status, _ := errors.AsType[nfs4.Status](err)
	return &Fault{m.Device, cmp.Or(status, nfs4.ErrNXIO), op}
}

func (c *Client) dataServer(ctx context.Context, id DeviceID) (server DataServer, err error) {
	if c.ctx.Err() != nil {
		return nil, ErrUnmounted
	}
	if c.locked(func() { server = c.servers[id] }); server != nil {
		return server, nil
	}
	var ask Compound
	device := ask.GetDeviceInfo(id)
	if err := c.Do(ctx, &ask); err != nil {
		return nil, err
	}
	if server, err = c.opts.DataServer(*device); err == nil {
		c.locked(func() { c.servers[id] = server })
	}
	return server, err
}

// fail returns the layout with a report, and asks for another try.
func (n *node) fail(ctx context.Context, faults ...Fault) error {
	n.giveBack(ctx, n.layout.stateID, faults...)
	if n.client.ctx.Err() != nil {
		return ErrUnmounted
	}
	return fmt.Errorf("%w: a data server answered with status %d", errAgain, uint32(faults[0].Status))
}

func (f *File) readDirect(ctx context.Context, p []byte, offset int64) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	l, err := f.layoutFor(ctx, nfs4.IORead)
	if err != nil {
		return 0, err
	}
	var faults []Fault
	for _, m := range l.read {
		fault := f.client.onMirror(ctx, m, nfs4.OpRead, func(ds DataServer) (err error) {
			n, err = ds.Read(ctx, m, p, offset)
			return err
		})
		if fault == nil {
			if len(faults) > 0 {
				f.giveBack(ctx, l.stateID, faults...)
			}
			return n, nil
		}
		faults = append(faults, *fault)
	}
	return 0, f.fail(ctx, faults...)
}

// giveBack returns the layout with a stateid, whether or not it is held. What cannot be committed
// first is sent again by the next sync.
func (n *node) giveBack(ctx context.Context, id nfs4.StateID, faults ...Fault) {
	defer n.client.returns.Add(1)
	if l := n.held(); l != nil && sameState(l.stateID, id) {
		if fault := n.commitDirect(ctx, l); fault != nil {
			faults = append(faults, *fault)
		}
		_ = n.commitLayout(ctx) // the mds learns the size from the volume in any case
		id.Seq, n.layout = max(id.Seq, l.stateID.Seq), nil
	}
	// The server is ahead by the grants that came with an OPEN and were dropped.
	for ; ; id.Seq++ {
		ret := At(n.handle)
		ret.LayoutReturn(id, nfs4.IOAny, faults...)
		if err := n.client.change(ctx, ret); !errors.Is(err, nfs4.ErrOldStateID) {
			return
		}
	}
}

// commitLayout tells the mds of the writes by layout. Like Linux, it never does so after a restart.
func (n *node) commitLayout(ctx context.Context) error {
	return retry(ctx, func() error {
		l := n.held()
		if l == nil || l.written == 0 {
			return nil
		}
		commit := At(n.handle)
		commit.LayoutCommit(l.stateID, l.written)
		err := n.client.try(ctx, commit)
		if err == nil || isAny(err, nfs4.ErrGrace, nfs4.ErrBadLayout, nfs4.ErrBadStateID, nfs4.ErrExpired) {
			l.written = 0
			return nil
		}
		return err
	})
}
