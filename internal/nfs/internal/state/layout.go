package state

import (
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs4"
)

// Layout is all that one client may do with one file's objects. Layouts cover whole files.
type Layout struct {
	Holder *Client
	Write  bool
	// Copies holds every copy that was named to the client, most recently preferred first.
	Copies []namespace.Copy
}

type layout struct {
	holding
	recallable
	Layout
	read      bool
	lastGrant uint32    // the stateid's sequence number at that time
	writable  time.Time // since when it has allowed writing
	// leavesBy is when a client that has returned its delegation should have returned this unasked.
	leavesBy time.Time
	// exclusive marks a recall during which nobody is granted a layout on the file.
	exclusive bool
	// counted is when it was first granted, and progress is what the client has reported of it since.
	counted  time.Time
	progress []progress
}

func (f *file) layoutOf(c *Client) *layout {
	for _, l := range f.layouts {
		if l.client == c {
			return l
		}
	}
	return nil
}

// CheckLayoutGet says whether a client may ask for a layout with a stateid (RFC 8881, 12.5.3).
func (t *Table) CheckLayoutGet(c *Client, id namespace.ID, sid nfs4.StateID, write bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, err := t.checkLayoutGet(c, id, sid, write)
	return err
}

func (t *Table) checkLayoutGet(c *Client, id namespace.ID, sid nfs4.StateID, write bool) (*file, error) {
	s, err := t.find(c, sid)
	if err != nil {
		return nil, err
	}
	f := s.held().file
	if f.id != id || int32(sid.Seq-s.held().id.Seq) > 0 {
		return nil, nfs4.ErrBadStateID
	}
	// A client cannot return its layout while it waits for a new one, so never make it wait.
	if l := f.layoutOf(c); l != nil && l.recalled() {
		return nil, nfs4.ErrRecallConflict
	}
	var access nfs4.Share
	for _, o := range f.opens {
		if o.client == c {
			access |= o.access
		}
	}
	for _, d := range f.delegations {
		if held, _ := accessOf(d); d.client == c {
			access |= held
		}
	}
	if access == 0 || write && access&nfs4.ShareWrite == 0 {
		return nil, nfs4.ErrBadLayout // I/O through the mds then meets the precise error
	}
	if err := t.AfterGrace(); err != nil {
		return nil, err
	}
	for _, l := range f.layouts {
		if l.exclusive {
			return nil, t.recallLayout(l)
		}
	}
	if time.Now().Before(f.noGrantsUntil) {
		return nil, &later.Error{Why: "the file's backing is about to change"}
	}
	return f, nil
}

// Granted is the outcome of LAYOUTGET.
type Granted struct {
	StateID       nfs4.StateID
	ReturnOnClose bool
}

// GrantLayout records that a client is being told of some copies.
func (t *Table) GrantLayout(req Request, id namespace.ID, sid nfs4.StateID, write bool, copies []namespace.Copy) (Granted, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := req.Session.Client
	f, err := t.checkLayoutGet(c, id, sid, write)
	if err != nil {
		return Granted{}, err
	}
	l := f.layoutOf(c)
	if l == nil {
		if c.layouts >= keptLayouts+MaxOpens {
			return Granted{}, nfs4.ErrBadLayout
		}
		l = &layout{Layout: Layout{Holder: c}, counted: time.Now()}
		t.hold(c, f, l)
		f.layouts = append(f.layouts, l)
		c.layouts++
	}
	named := slices.Clone(copies)
	for _, old := range l.Copies {
		if !slices.ContainsFunc(copies, func(c namespace.Copy) bool { return c.Object == old.Object }) {
			named = append(named, old)
		}
	}
	if write && !l.Write {
		l.writable = time.Now().Round(0)
	}
	l.Copies, l.Write, l.read, l.granted = named, l.Write || write, l.read || !write, req
	l.lastGrant = l.advance().Seq
	return Granted{l.id, write || c.layouts > keptLayouts}, nil
}

func (t *Table) findLayout(c *Client, id namespace.ID, sid nfs4.StateID) (*layout, error) {
	l, err := lookup[*layout](t, c, id, nfs4.StateID{Boot: sid.Boot, Serial: sid.Serial})
	if err == nil && int32(sid.Seq-l.id.Seq) > 0 {
		err = nfs4.ErrBadStateID
	}
	return l, err
}

// CheckLayout verifies the stateid of a layout, and reports whether that allows writing.
func (t *Table) CheckLayout(c *Client, id namespace.ID, sid nfs4.StateID) (write bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l, err := t.findLayout(c, id, sid)
	return err == nil && l.Write, err
}

// ReturnLayout takes back a client's layout for some modes (section 18.44). Less than the whole
// file gives nothing back. It returns the stateid of what remains, if anything does.
func (t *Table) ReturnLayout(c *Client, id namespace.ID, sid nfs4.StateID, mode nfs4.IOMode, whole bool) (*nfs4.StateID, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l, err := t.findLayout(c, id, sid)
	if err != nil {
		return nil, err
	}
	// A return may cross a recall, but not a grant that it knows nothing of.
	if sid.Seq != 0 && int32(sid.Seq-l.lastGrant) < 0 {
		return nil, nfs4.ErrOldStateID
	}
	if whole && t.narrow(l, mode) {
		return nil, nil
	}
	return new(l.advance()), nil
}

// narrow removes modes from a layout, and reports whether that was the end of it.
func (t *Table) narrow(l *layout, mode nfs4.IOMode) bool {
	read, write := l.read && mode&nfs4.IORead == 0, l.Write && mode&nfs4.IOReadWrite == 0
	if !read && !write {
		t.dropLayout(l)
		return true
	}
	t.tidy(l.file, l.Write && !write)
	l.read, l.Write = read, write
	return false
}

// ReturnLayouts takes back all of a client's layouts in a share, or with zero in every share.
func (t *Table) ReturnLayouts(c *Client, share namespace.ShareID, mode nfs4.IOMode) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range c.states {
		if l, ok := s.(*layout); ok && (share == 0 || l.file.id.Share() == share) {
			t.narrow(l, mode)
		}
	}
}

func (t *Table) dropLayout(l *layout) {
	if !slices.Contains(l.file.layouts, l) {
		return
	}
	l.file.layouts = remove(l.file.layouts, l)
	l.client.layouts--
	delete(l.client.states, l.id.Serial)
	l.finish()
	t.tidy(l.file, l.Write)
}
