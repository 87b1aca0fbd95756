package state

import (
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs4"
)

// open is one owner's hold on one file.
type open struct {
	holding
	owner        string
	access, deny nfs4.Share
	lockers      []*locker
}

func (o *open) writes() bool { return o.access&nfs4.ShareWrite != 0 }

// OpenRequest holds what OPEN asks of a file that has been found.
type OpenRequest struct {
	File         namespace.ID
	Owner        string
	Access, Deny nfs4.Share
	Reclaim      bool
	// Delegated marks an open that the client already has under a delegation.
	Delegated bool
}

// Open grants or widens an open (RFC 8881, section 9.7). Undo takes that back, for an OPEN that
// fails further on.
func (t *Table) Open(c *Client, req OpenRequest) (sid nfs4.StateID, undo func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.admit(c, req.Reclaim); err != nil && (!req.Delegated || c.expired) {
		return sid, nil, err
	}
	f := t.file(req.File)
	defer t.tidy(f, false)
	if f.unlinking > 0 && !f.inUse() {
		return sid, nil, &later.Error{Why: "the file is losing a name"}
	}

	var o *open
	for _, other := range f.opens {
		if other.client == c && other.owner == req.Owner {
			o = other
		} else if other.deny&req.Access != 0 || other.access&req.Deny != 0 {
			return sid, nil, conflict(req.Reclaim, nfs4.ErrShareDenied)
		}
	}
	if err := t.recallDelegations(f, c, req.Access&nfs4.ShareWrite != 0 || req.Deny&nfs4.ShareRead != 0); err != nil {
		return sid, nil, err
	}
	if o == nil {
		if c.opens >= MaxOpens {
			return sid, nil, nfs4.ErrNoSpc
		}
		o = &open{owner: req.Owner}
		t.hold(c, f, o)
		f.opens = append(f.opens, o)
		c.opens++
	}
	access, deny := o.access, o.deny
	o.access, o.deny = access|req.Access, deny|req.Deny
	sid = o.advance()
	return sid, func() { t.undoOpen(o, sid, access, deny) }, nil
}

func conflict(reclaim bool, otherwise nfs4.Status) error {
	if reclaim {
		return nfs4.ErrReclaimConflict
	}
	return otherwise
}

func (t *Table) undoOpen(o *open, sid nfs4.StateID, access, deny nfs4.Share) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case o.id != sid || o.client.states[sid.Serial] == nil: // another OPEN relies on it by now
	case access == 0:
		t.dropOpen(o)
	default:
		o.access, o.deny = access, deny
		o.id.Seq--
	}
}

// Downgrade narrows an open (section 18.18).
func (t *Table) Downgrade(c *Client, id namespace.ID, sid nfs4.StateID, access, deny nfs4.Share) (nfs4.StateID, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o, err := lookup[*open](t, c, id, sid)
	if err != nil {
		return sid, err
	}
	if access == 0 || access&^o.access != 0 || deny&^o.deny != 0 {
		return sid, nfs4.ErrInval
	}
	wrote := o.writes()
	o.access, o.deny = access, deny
	t.tidy(o.file, wrote)
	return o.advance(), nil
}

// Close ends an open, and frees the locks that were taken under it (section 18.2).
func (t *Table) Close(c *Client, id namespace.ID, sid nfs4.StateID) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	o, err := lookup[*open](t, c, id, sid)
	if err == nil {
		t.dropOpen(o)
	}
	return err
}

func (t *Table) dropOpen(o *open) {
	for _, l := range slices.Clone(o.lockers) {
		t.dropLocker(l)
	}
	delete(o.client.states, o.id.Serial)
	o.client.opens--
	o.file.opens = remove(o.file.opens, o)
	t.tidy(o.file, o.writes())
}

// HasOpen reports whether a client holds an open or a delegation on a file.
func (t *Table) HasOpen(c *Client, id namespace.ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.files[id]
	return f != nil && (slices.ContainsFunc(f.opens, func(o *open) bool { return o.client == c }) ||
		slices.ContainsFunc(f.delegations, func(d *delegation) bool { return d.client == c }))
}

func (f *file) openForWriting(c *Client) bool {
	return slices.ContainsFunc(f.opens, func(o *open) bool { return o.client == c && o.writes() })
}

// Special reports whether a stateid stands for no open at all.
func Special(sid nfs4.StateID) bool { return sid == nfs4.AnonymousStateID || sid == nfs4.BypassStateID }

// CheckIO says whether a stateid lets a client read or write a file (section 9.1.2). It reports
// whether the open behind it has that very access; if not, the caller checks the user's rights.
func (t *Table) CheckIO(c *Client, id namespace.ID, sid nfs4.StateID, want nfs4.Share) (opened bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if Special(sid) {
		return false, t.checkUnopened(c, id, want)
	}
	s, err := lookup[stateful](t, c, id, sid)
	if err != nil {
		return false, err
	}
	access, ok := accessOf(s)
	switch {
	case !ok:
		return false, nfs4.ErrBadStateID
	case want == nfs4.ShareWrite && access&want == 0:
		return false, nfs4.ErrOpenMode
	}
	// A client reads through a write-only open to fill in partial pages.
	if d, delegated := s.(*delegation); delegated {
		access &= d.opener.Access
	}
	return access&want != 0, nil
}

// accessOf returns the access that a stateid stands for. A layout's stands for none.
func accessOf(s stateful) (nfs4.Share, bool) {
	switch s := s.(type) {
	case *open:
		return s.access, true
	case *locker:
		return s.open.access, true
	case *delegation:
		if s.write {
			return nfs4.ShareBoth, true
		}
		return nfs4.ShareRead, true
	}
	return 0, false
}

func (t *Table) checkUnopened(c *Client, id namespace.ID, want nfs4.Share) error {
	f := t.files[id]
	switch {
	case t.grace.active():
		return nfs4.ErrGrace
	case f == nil:
		return nil
	case slices.ContainsFunc(f.opens, func(o *open) bool { return o.deny&want != 0 }):
		return nfs4.ErrLocked
	}
	return t.recallDelegations(f, c, want == nfs4.ShareWrite)
}
