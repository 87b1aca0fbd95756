package state

import (
	"context"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// delegation lets a client open and lock a file without asking (RFC 8881, section 10.4).
type delegation struct {
	holding
	recallable
	opener Opener
	write  bool
	times  bool   // its holder keeps the file's times
	change uint64 // the file's change attribute when it was granted
}

// Opener is the user whose OPEN brought a delegation, and the access that they were allowed.
type Opener struct {
	UID    uint32
	Access nfs4.Share
}

// DelegateRequest describes a delegation for a file that the client has just opened.
type DelegateRequest struct {
	Opener
	Write, Reclaim bool
	// Times, with Write, leaves the file's times to the client (RFC 9754, section 5).
	Times bool
	// Replaces, unless zero, is that open. The client can do without it (RFC 9754, section 4).
	Replaces nfs4.StateID
}

// Offer is the delegation that comes with an OPEN. Its Kind may be nfs4.DelegateNone.
type Offer struct {
	Kind    nfs4.Delegation
	StateID nfs4.StateID
	// Alone says that it has taken the place of the open.
	Alone bool
}

// Delegate grants a delegation, if nobody else's use of the file is in the way.
func (t *Table) Delegate(req Request, ino *namespace.Inode, want DelegateRequest) Offer {
	t.mu.Lock()
	defer t.mu.Unlock()
	c, f := req.Session.Client, t.files[ino.ID]
	if f == nil || c.expired || c.delegations >= maxDelegations || c.revoked > 0 || c.callbackSession() == nil ||
		t.grace.active() && !want.Reclaim || f.contended(c, want.Write) {
		return Offer{}
	}
	d := &delegation{recallable: recallable{granted: req}, write: want.Write, times: want.Times, change: ino.Change(), opener: want.Opener}
	t.hold(c, f, d)
	f.delegations = append(f.delegations, d)
	c.delegations++
	granted := Offer{Kind: d.kind(), StateID: d.advance()}
	// An open that the client knew before, or that denies others something, must stay.
	if o, err := lookup[*open](t, c, f.id, want.Replaces); err == nil && o.id.Seq == 1 && o.deny == 0 {
		granted.Alone = true
		t.dropOpen(o) // for a writer, this starts the wait that ends in a recall and the seal
	}
	return granted
}

func (d *delegation) kind() nfs4.Delegation {
	switch {
	case d.times:
		return nfs4.DelegateWriteTimes
	case d.write:
		return nfs4.DelegateWrite
	}
	return nfs4.DelegateRead
}

func (f *file) contended(c *Client, write bool) bool {
	return f.changing > 0 || f.unlinked ||
		slices.ContainsFunc(f.delegations, func(d *delegation) bool { return d.client == c || d.write || write || d.recalled() }) ||
		slices.ContainsFunc(f.opens, func(o *open) bool { return o.client != c && (write || o.writes()) }) ||
		slices.ContainsFunc(f.layouts, func(l *layout) bool { return l.client != c && l.Write })
}

// Delegated lists the files on which some client holds a delegation.
func (t *Table) Delegated() (ids []namespace.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, f := range t.files {
		if len(f.delegations) > 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// CheckDelegation verifies the stateid with which a client turns a local open into a real one.
func (t *Table) CheckDelegation(c *Client, id namespace.ID, sid nfs4.StateID) (Opener, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d, err := lookup[*delegation](t, c, id, sid)
	if err != nil {
		return Opener{}, err
	}
	return d.opener, nil
}

// ReturnDelegation takes a delegation back (section 18.6).
func (t *Table) ReturnDelegation(c *Client, id namespace.ID, sid nfs4.StateID) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	d, err := lookup[*delegation](t, c, id, sid)
	if err != nil {
		return err
	}
	if l := t.unseenWriter(id); l != nil && l.client == c {
		l.leavesBy = time.Now().Add(commitAndReturn)
	}
	t.dropDelegation(d)
	return nil
}

func (t *Table) dropDelegation(d *delegation) {
	if !slices.Contains(d.file.delegations, d) {
		return
	}
	d.file.delegations = remove(d.file.delegations, d)
	d.client.delegations--
	if !d.revoked {
		delete(d.client.states, d.id.Serial)
	}
	d.finish()
	t.tidy(d.file, d.write)
}

// recallDelegations asks back the write delegations of all clients but one, and with all set their
// read delegations too. It returns a later.Error while any is out.
func (t *Table) recallDelegations(f *file, except *Client, all bool) (err error) {
	for _, d := range f.delegations {
		if d.client != except && (all || d.write) {
			err = t.recallDelegation(d)
		}
	}
	return err
}

func (t *Table) recallDelegation(d *delegation) error {
	send := func(ctx context.Context) error {
		return t.call(ctx, d.client, callback{op: nfs4.CBRecall, after: d.granted, args: func(w *xdr.Writer) {
			d.id.Write(w)
			w.Bool(false) // truncate
			w.Opaque(t.opts.Handle(d.file.id))
		}})
	}
	return t.startRecall(d.client, &d.recallable, "delegation", send, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if slices.Contains(d.file.delegations, d) {
			t.opts.Log.Warn("revoking a delegation that was not returned", "client", d.client.Owner, "file", d.file.id)
			d.revoked = true
			d.client.revoked++
			t.dropDelegation(d)
		}
	})
}

// BeginChange clears the way for a change to a file's name, attributes or bytes that no open
// covers. No delegation is granted until done is called. The client may be nil.
func (t *Table) BeginChange(c *Client, id namespace.ID) (done func(), err error) {
	return t.beginChange(c, id, 0)
}

// BeginUnlink is BeginChange for taking a name away. New opens wait for it too.
func (t *Table) BeginUnlink(c *Client, id namespace.ID) (done func(), err error) {
	return t.beginChange(c, id, 1)
}

func (t *Table) beginChange(c *Client, id namespace.ID, unlinks int) (done func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.AfterGrace(); err != nil {
		return nil, err
	}
	f := t.file(id)
	if err := t.recallDelegations(f, c, true); err != nil {
		return nil, err
	}
	f.changing, f.unlinking = f.changing+1, f.unlinking+unlinks
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		f.changing, f.unlinking = f.changing-1, f.unlinking-unlinks
		t.tidy(f, false)
	}, nil
}

// RecallWriteDelegation asks back a file's write delegation, which brings its holder's opens to
// light. It returns a later.Error while that is out.
func (t *Table) RecallWriteDelegation(id namespace.ID) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f := t.files[id]; f != nil {
		return t.recallDelegations(f, nil, false)
	}
	return nil
}

// RecallDelegations asks back all of a file's delegations, and does not wait for them.
func (t *Table) RecallDelegations(id namespace.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f := t.files[id]; f != nil {
		_ = t.recallDelegations(f, nil, true)
	}
}
