package nfs4client

import (
	"cmp"
	"context"
	"errors"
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

// ErrBarred is how a DataServer says that it will never serve this process. That is no fault of
// the volume's, so it is not reported, and the file's I/O goes through the mds.
var ErrBarred = errors.New("the data server does not serve this process")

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
	// faults are reported when it is returned.
	faults []Fault
	// usage is what has been done under it, and unreported how much of that the mds has yet to hear of.
	usage      []usage
	unreported int64
	// aborted ends when a recall has waited long enough for the calls in flight.
	aborted context.Context
	local   borrowed
}

func (l *heldLayout) allows(mode nfs4.IOMode) bool {
	return l != nil && (mode == nfs4.IORead || l.write != nil)
}

// neverALayout reports whether a refusal will hold for as long as the file is open, most likely.
func neverALayout(err error) bool {
	return isAny(err, nfs4.ErrLayoutUnavailable, nfs4.ErrUnknownLayoutType, nfs4.ErrNotSupp)
}

func sameState(a, b nfs4.StateID) bool { return a.Boot == b.Boot && a.Serial == b.Serial }

// The methods of node in this file need its mu, held alone.

func (n *node) held() *heldLayout {
	if n.layout != nil && n.layout.clientID != n.client.Session().Client.ClientID {
		n.forgetLayout()
	}
	return n.layout
}

func (n *node) forgetLayout() {
	if n.layout != nil {
		n.layout.local.close()
		n.layout = nil
	}
}

func (n *node) keep(got *Layout) {
	if l := n.held(); l == nil || !sameState(l.stateID, got.StateID) {
		n.forgetLayout()
		aborted, abort := context.WithCancel(context.Background())
		n.abort.Store(&abort)
		n.layout = &heldLayout{clientID: n.client.Session().Client.ClientID, stateID: got.StateID, aborted: aborted}
	}
	l := n.layout
	l.stateID.Seq, l.returnOnClose = max(l.stateID.Seq, got.StateID.Seq), l.returnOnClose || got.ReturnOnClose
	l.read = slices.SortedStableFunc(slices.Values(got.Mirrors), func(a, b Mirror) int { return cmp.Compare(b.Efficiency, a.Efficiency) })
	if got.Mode == nfs4.IOReadWrite && len(l.read) == 1 { // with more, the mds does the mirroring
		l.write = &l.read[0]
	}
}

// getLayout makes sure of a layout that allows a mode, asking once if need be.
func (f *File) getLayout(ctx context.Context, mode nfs4.IOMode) error {
	l := f.held()
	if l.allows(mode) {
		return nil
	}
	var got *Layout
	var err error
	if l == nil {
		err = f.try(ctx, func(c *Compound, open nfs4.StateID) { c.CacheThis, got = true, c.LayoutGet(open, mode) })
	} else {
		get := At(f.handle)
		get.CacheThis, got = true, get.LayoutGet(l.stateID, mode)
		if err = f.client.try(ctx, get); isAny(err, nfs4.ErrBadStateID, nfs4.ErrExpired) {
			f.forgetLayout()
			err = errAgain
		}
	}
	switch {
	case err == nil:
		f.keep(got)
	case neverALayout(err):
		f.noLayout.Store(true)
	case !isAny(err, nfs4.ErrBadLayout, nfs4.ErrTooSmall):
		return err
	}
	if !f.held().allows(mode) {
		return errNoLayout
	}
	return nil
}

// onMirror runs one call to a data server, and notes a fault in the layout. The caller holds or shares mu.
func (n *node) onMirror(ctx context.Context, l *heldLayout, m Mirror, op nfs4.Op, call func(context.Context, DataServer) error) error {
	var err error
	if local := n.borrow(ctx, l, m, op != nfs4.OpRead); local != nil {
		err = call(ctx, local)
	} else {
		err = n.client.onDataServer(ctx, l, m, call)
	}
	if err == nil || errors.Is(err, ErrBarred) || errors.Is(err, errLapsed) {
		return err
	}
	status, _ := errors.AsType[nfs4.Status](err)
	fault := Fault{m.Device, cmp.Or(status, nfs4.ErrNXIO), op}
	n.book.Lock()
	defer n.book.Unlock()
	if !slices.Contains(l.faults, fault) {
		l.faults = append(l.faults, fault)
	}
	return err
}

func (c *Client) onDataServer(ctx context.Context, l *heldLayout, m Mirror, call func(context.Context, DataServer) error) error {
	if m.Handle == "" { // a folder volume has none
		return ErrBarred
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.aborted, cancel)()
	server, err := c.dataServer(ctx, m.Device)
	if err != nil {
		return err
	}
	return call(ctx, server)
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

// giveBack returns the layout with a stateid, whether or not it is held. What cannot be committed
// first is sent again by the next sync.
func (n *node) giveBack(ctx context.Context, id nfs4.StateID) {
	defer n.client.returns.Add(1)
	var faults []Fault
	var used []usage
	if l := n.held(); l != nil && sameState(l.stateID, id) {
		_ = n.commitDirect(ctx, l)
		_ = n.commitLayout(ctx) // the mds learns the size from the volume in any case
		id.Seq, faults, used = max(id.Seq, l.stateID.Seq), l.faults, l.usage
		n.forgetLayout()
	}
	// The server is ahead by the grants that came with an OPEN and were dropped.
	for ; ; id.Seq++ {
		ret := At(n.handle)
		ret.layoutReturn(id, nfs4.IOAny, faults, used)
		if err := n.client.change(ctx, ret); !errors.Is(err, nfs4.ErrOldStateID) {
			return
		}
	}
}

// commitLayout tells the mds of the writes by layout. Like Linux, it never does so after a restart.
func (n *node) commitLayout(ctx context.Context) error {
	return n.client.retry(ctx, func() error {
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
