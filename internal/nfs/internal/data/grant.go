package data

import (
	"errors"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
)

// maxMirrors bounds a read layout. A client only goes down the list when a copy fails.
const maxMirrors = 4

// Reasons for giving no layout. The client's I/O then comes through the mds.
var (
	// ErrNoLayout will hold for as long as the file stays where it is.
	ErrNoLayout = errors.New("the file is on a volume that clients cannot reach")
	// ErrNoLayoutNow may pass at any moment.
	ErrNoLayoutNow = errors.New("no layout can be given for now")
)

// Register records a layout on these copies, in order of preference, before it is sent.
type Register func(copies []namespace.Copy) error

// GrantRead chooses the copies for a read layout.
func (m *Manager) GrantRead(who Actor, id namespace.ID, register Register) error {
	f := m.acquire(id)
	defer m.release(f)
	f.gate.RLock()
	defer f.gate.RUnlock()
	return unraced(func() error {
		ino, err := m.ns.Inode(id)
		if err != nil {
			return err
		}
		if len(ino.Copies) == 0 {
			return ErrNoLayoutNow
		}
		sources, err := m.liveCopies(ino.Copies, who)
		if errors.Is(err, ErrLost) {
			// READ must report it: Linux takes a failed LAYOUTGET, as it resends an O_DIRECT read, for the file's end.
			return ErrNoLayoutNow
		}
		if err != nil {
			return err
		}
		if ino.Intent != nil && (ino.Intent.Tainted || m.moving(f, ino.Copies[0].Object) != nil) || m.failing(f, who.Client) {
			return ErrNoLayoutNow
		}
		nearest := sources[0]
		sources = m.nameable(ino, sources, who)
		switch {
		case len(sources) == 0 && nearest.volume.writable != nil && !nearest.Packed():
			return ErrNoLayout
		case len(sources) == 0:
			return ErrNoLayoutNow
		}
		var copies []namespace.Copy
		for _, s := range sources[:min(len(sources), maxMirrors)] {
			switch err := m.vouch(f, ino, &s); {
			case err == nil:
				copies = append(copies, s.Copy)
			case errors.Is(err, errRaced):
				return err
			}
		}
		if len(copies) == 0 {
			return ErrNoLayoutNow
		}
		return m.grant(copies, register)
	})
}

// Reachable reports whether a file has a copy that an actor's layouts can name as a rule. It reads only memory.
func (m *Manager) Reachable(who Actor, ino *namespace.Inode) bool {
	return slices.ContainsFunc(ino.Copies, func(c namespace.Copy) bool {
		v := m.volume(c.Volume)
		return v != nil && !c.Packed() && v.openTo(who)
	})
}

// nameable returns the copies that a layout could name. An adopted one costs a call to its source, so it is
// no mere fallback: it is named only if it is the first.
func (m *Manager) nameable(ino *namespace.Inode, sources []liveCopy, who Actor) (named []liveCopy) {
	for _, s := range sources {
		if !s.Packed() && s.volume.openTo(who) || len(named) == 0 && m.mayExpose(ino, s, who) {
			named = append(named, s)
		}
	}
	return named
}

// grant registers a layout. A volume or an address that went down just before has missed it in its recall.
func (m *Manager) grant(copies []namespace.Copy, register Register) error {
	before := m.routeFailures(copies)
	if err := register(copies); err != nil {
		return err
	}
	for _, c := range copies {
		if _, err := m.reach(c); err != nil || m.routeFailures(copies) != before {
			m.recallFrom(m.volume(c.Volume))
		}
	}
	return nil
}

func (m *Manager) routeFailures(copies []namespace.Copy) (sum int) {
	for _, c := range copies {
		if member := m.opts.Volumes.Get(uint32(c.Volume)); member != nil {
			sum += member.Health().RouteFailures
		}
	}
	return sum
}

// vouch checks a copy whose owner is unknown, or that a client has had trouble with.
func (m *Manager) vouch(f *file, ino *namespace.Inode, s *liveCopy) error {
	if s.Adopted() {
		return m.expose(ino, s)
	}
	if !m.takeSuspicion(f, s.Volume) && (s.volume.direct == nil || s.Owner != 0 && s.Handle != "") {
		return nil
	}
	f.attrs.Lock()
	defer f.attrs.Unlock()
	// Another grant may have chosen an owner meanwhile.
	now, err := m.ns.Inode(ino.ID)
	if err != nil {
		return err
	}
	c := now.Copy(s.Object)
	if c == nil {
		return errRaced
	}
	s.Copy = *c
	size, err := m.reown(ino, s)
	if ino.Intent == nil && (errors.Is(err, tiers.ErrNotFound) || err == nil && size != ino.Size) {
		return m.markDamaged(ino, *s)
	}
	return err
}

// GrantWrite opens a file and names its one copy for a write layout. A speculative request, sent
// along with an OPEN, does not bring a file back from S3: a truncation may well come next.
func (m *Manager) GrantWrite(who Actor, id namespace.ID, speculative bool, register Register) error {
	return m.withTarget(id, writing{Actor: who, speculative: speculative}, func(t target) error {
		switch {
		case m.moving(t.file, t.Object) != nil:
			return ErrNoLayoutNow
		case !t.volume.openTo(who):
			return ErrNoLayout
		case t.ino.Privileged(): // only a write through the mds can clear that, and a host's users share its layouts
			return ErrNoLayoutNow
		case m.allowance(id, t.Volume) <= 0:
			// Told of the quota here, Linux would fail every write. WRITE refuses only those that grow the file.
			return ErrNoLayoutNow
		case m.takeFull(t.file):
			if err := m.makeRoom(t); err != nil {
				return err
			}
		case m.failing(t.file, who.Client):
			return ErrNoLayoutNow
		}
		if err := m.prepare(&t, who); err != nil {
			if later.Is(err) || errors.Is(err, errRaced) {
				return err
			}
			return ErrNoLayoutNow
		}
		defer m.startMeter(t)
		return m.grant([]namespace.Copy{t.Copy}, register)
	})
}

// prepare readies an open file's object for a client, and records that client as its holder.
func (m *Manager) prepare(t *target, who Actor) error {
	ino := t.ino
	if err := m.vouch(t.file, ino, &t.liveCopy); err != nil {
		return err
	}
	who.Client.WroteDirect.Store(true)
	holder := holderOf(who.Client.Owner)
	lent := t.Lent || borrows(who)
	if (ino.Intent.Holder == holder || ino.Intent.Holder == namespace.SeveralHolders) && lent == t.Lent {
		return nil
	}
	_, err := m.changeOpen(ino, func(_ *namespace.Tx, ino *namespace.Inode) error {
		ino.Copies[0].Lent = ino.Copies[0].Lent || lent
		if ino.Intent.Holder == 0 || ino.Intent.Holder == holder {
			ino.Intent.Holder = holder
		} else {
			ino.Intent.Holder = namespace.SeveralHolders
		}
		return nil
	})
	return err
}

// Lost reports whether every copy of a file is lost or damaged.
func (m *Manager) Lost(ino *namespace.Inode) bool {
	return len(ino.Copies) > 0 && !stored.Hollow(ino) && !slices.ContainsFunc(ino.Copies, func(c namespace.Copy) bool {
		_, err := m.reach(c)
		return !errors.Is(err, ErrLost)
	})
}
