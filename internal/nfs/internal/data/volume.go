package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	adopted "github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	callTimeout   = 40 * time.Second
	parallelSeals = 32 // on one volume
)

// volume is a member of the set, with what the Manager keeps for it.
type volume struct {
	routeFailures atomic.Int64 // that have been acted on

	*tiers.Member
	id       namespace.VolumeID
	writable tiers.Writable // nil for S3, and for a source
	direct   tiers.Direct   // nil unless layouts can name it
	export   stored.Export  // nil unless it is a source that layouts can name
	slow     bool           // it is in S3
	local    bool           // it is a folder
	seals    chan struct{}

	// Manager.mu guards the rest.
	ctx     context.Context // ends when the volume goes down, and with it every call under way
	cancel  context.CancelFunc
	pools   map[namespace.ShareID]*pool
	detours map[uint64]time.Time // by client: until when it is given no layout on a source
}

// volume returns nil for a volume that is no longer configured.
func (m *Manager) volume(id namespace.VolumeID) *volume {
	m.mu.Lock()
	defer m.mu.Unlock()
	if v := m.volumes[id]; v != nil {
		return v
	}
	member := m.opts.Volumes.Get(uint32(id))
	if member == nil {
		return nil
	}
	v := &volume{Member: member, id: id, seals: make(chan struct{}, parallelSeals), pools: make(map[namespace.ShareID]*pool)}
	v.writable, _ = member.Volume.(tiers.Writable)
	v.direct, _ = member.Volume.(tiers.Direct)
	v.export, _ = member.Volume.(stored.Export)
	if v.detours = make(map[uint64]time.Time); v.writable == nil {
		_, isTree := member.Volume.(adopted.Tree)
		v.slow = !isTree
	}
	_, v.local = member.Volume.(tiers.Sparse)
	v.ctx, v.cancel = context.WithCancel(m.ctx)
	m.volumes[id] = v
	return v
}

// reach returns the volume of a copy if that can be used now. Otherwise it says whether to wait.
func (m *Manager) reach(c namespace.Copy) (*volume, error) {
	v := m.volume(c.Volume)
	if v == nil || c.Damaged {
		return nil, ErrLost
	}
	switch h := v.Health(); {
	case h.Lost:
		return nil, ErrLost
	case !h.Up:
		return nil, &later.Error{Why: "volume " + v.Spec.Name + " is unreachable"}
	}
	return v, nil
}

// lifetime returns a context that ends when the volume goes down.
func (m *Manager) lifetime(v *volume) (ctx context.Context) {
	m.note(func() { ctx = v.ctx })
	return ctx
}

// call makes one call to a volume. Getting no answer is a later.Error, and keeps its cause.
func (m *Manager) call(v *volume, fn func(context.Context) error) error {
	if v.local { // no timer could end a system call
		ctx := m.lifetime(v)
		return v.classify(ctx, fn(ctx))
	}
	ctx, cancel := context.WithTimeout(m.lifetime(v), callTimeout)
	defer cancel()
	return v.classify(ctx, fn(ctx))
}

func (v *volume) classify(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, tiers.ErrUnreachable) || errors.Is(err, tiers.ErrWrongVolume) || ctx.Err() != nil {
		v.Suspect()
		return fmt.Errorf("%w: %w", &later.Error{Why: "volume " + v.Spec.Name + " does not answer"}, err)
	}
	return err
}

func object(c namespace.Copy) tiers.Object { return stored.Object(c) }

func (m *Manager) stat(v *volume, c namespace.Copy) (info tiers.Info, err error) {
	err = m.call(v, func(ctx context.Context) error {
		info, err = tiers.Stat(ctx, v.Volume, object(c))
		return err
	})
	return info, err
}

func (m *Manager) sync(v *volume, c namespace.Copy) (info tiers.Info, verifier tiers.Verifier, err error) {
	err = m.call(v, func(ctx context.Context) error {
		info, verifier, err = v.writable.Sync(ctx, object(c))
		return err
	})
	return info, verifier, err
}

func (m *Manager) stamp(v *volume, c namespace.Copy) error {
	return m.call(v, func(ctx context.Context) error { return v.writable.Stamp(ctx, object(c)) })
}

// own gives a copy's object an owner, a fresh one if it has none, and notes that and its handle in c.
func (m *Manager) own(v *volume, c *namespace.Copy) (info tiers.Info, err error) {
	owner := cmp.Or(c.Owner, m.opts.Owners.Fresh(0))
	err = m.call(v, func(ctx context.Context) error {
		info, err = v.writable.SetOwner(ctx, object(*c), owner)
		return err
	})
	if err == nil && v.direct != nil {
		c.Owner, c.Handle = owner, info.Handle
	}
	return info, err
}

// volumeChanged ends every wait on a volume that has gone down: the server's, and by recalling
// their layouts the clients', who would otherwise wait for ever.
func (m *Manager) volumeChanged(member *tiers.Member) {
	m.note(func() { m.homesOf = nil })
	v := m.volume(namespace.VolumeID(member.ID))
	if v != nil && !member.Health().Up {
		m.note(func() {
			v.cancel()
			v.ctx, v.cancel = context.WithCancel(m.ctx)
		})
		m.recallFrom(v)
	} else if v != nil {
		if n := int64(member.Health().RouteFailures); v.routeFailures.Swap(n) != n {
			m.recallFrom(v) // which layouts name the failed address is not on record
		}
	}
	select {
	case m.sweep <- struct{}{}:
	default:
	}
}

func (m *Manager) recallFrom(v *volume) {
	for _, id := range m.clients.RecallVolume(v.id) {
		f := m.acquire(id)
		m.note(func() { f.troubled().abandoned = true })
		m.release(f)
	}
}

// home returns a volume on a host, the fastest that is not lost if there is one, or nil.
func (m *Manager) home(host string) *tiers.Member {
	m.mu.Lock()
	defer m.mu.Unlock()
	if all := m.opts.Volumes.All(); len(all) != len(m.homesOf) || len(all) > 0 && &all[0] != &m.homesOf[0] {
		m.homes, m.homesOf = make(map[string]*tiers.Member), all
		for _, member := range all {
			best := m.homes[member.Spec.Host]
			if member.Spec.Host != "" && member.Spec.Source == "" && (best == nil || best.Health().Lost || !member.Health().Lost && member.Spec.Tier.Rank() < best.Spec.Tier.Rank()) {
				m.homes[member.Spec.Host] = member
			}
		}
	}
	return m.homes[host]
}

func (m *Manager) homeID(host string) namespace.VolumeID {
	if home := m.home(host); home != nil {
		return namespace.VolumeID(home.ID)
	}
	return 0
}

// HasDirect reports whether a host has a volume that layouts can name.
func (m *Manager) HasDirect(host string) bool {
	v := m.volume(m.homeID(host))
	return v != nil && v.direct != nil
}

// source is a copy that can be used now.
type source struct {
	namespace.Copy
	volume *volume
}

// sources returns the copies that can be used now, nearest to the actor first. If there is none,
// the error says whether to wait.
func (m *Manager) sources(copies []namespace.Copy, who Actor) ([]source, error) {
	var found []source
	why := ErrLost
	for _, c := range copies {
		switch v, err := m.reach(c); {
		case err == nil:
			found = append(found, source{c, v})
		case later.Is(err):
			why = err
		}
	}
	if len(found) == 0 {
		return nil, why
	}
	home := m.home(who.Host)
	slices.SortFunc(found, func(a, b source) int {
		return cmp.Or(
			cmp.Compare(distance(home, a.volume), distance(home, b.volume)),
			cmp.Compare(a.volume.Spec.Tier.Rank(), b.volume.Spec.Tier.Rank()),
			cmp.Compare(who.tieBreak(a.Object), who.tieBreak(b.Object)),
		)
	})
	return found, nil
}

// distance ranks a volume as seen from a client's own: same host, rack, site, or none of those.
func distance(home *tiers.Member, v *volume) int {
	same := func(label string) bool {
		return home.Spec.Labels[label] != "" && home.Spec.Labels[label] == v.Spec.Labels[label]
	}
	switch {
	case home == nil || v.writable == nil:
		return 3
	case home.Spec.Host == v.Spec.Host:
		return 0
	case same("rack") && home.Spec.Labels["site"] == v.Spec.Labels["site"]:
		return 1
	case same("site"):
		return 2
	}
	return 3
}

// tieBreak orders equal copies differently for each client, since Linux always reads the first.
func (a Actor) tieBreak(object uint64) uint64 {
	if a.Client != nil {
		object ^= a.Client.ID * 0x9e3779b97f4a7c15
	}
	return (object ^ object>>31) * 0xbf58476d1ce4e5b9
}

// Endpoint returns where clients reach a volume.
func (m *Manager) Endpoint(id namespace.VolumeID) (tiers.Endpoint, bool) {
	v := m.volume(id)
	var endpoint tiers.Endpoint
	switch {
	case v == nil:
	case v.direct != nil:
		endpoint = v.direct.Endpoint()
	case v.export != nil:
		endpoint = v.export.Endpoint()
	}
	return endpoint, len(endpoint.Addresses) > 0
}

// Space adds up the volumes that files are written to. One that is down has nothing free.
func (m *Manager) Space() (sum tiers.Space, err error) {
	for _, member := range m.opts.Volumes.All() {
		h := member.Health()
		if _, writable := member.Volume.(tiers.Writable); !writable || h.Lost {
			continue
		}
		if capacity := member.Spec.Capacity; capacity > 0 {
			used, err := m.usage(namespace.VolumeID(member.ID))
			if err != nil {
				return sum, err
			}
			h.Space = tiers.Space{Total: min(h.Space.Total, capacity), Free: min(h.Space.Free, max(capacity-used.Bytes-used.Slack-member.Others().Bytes, 0))}
		}
		if sum.Total += h.Space.Total; h.Up {
			sum.Free += h.Space.Free
		}
	}
	return sum, nil
}

func (m *Manager) usage(id namespace.VolumeID) (sum namespace.Usage, err error) {
	for _, share := range m.opts.Shares {
		err = errors.Join(err, m.ns.View(share, func(v *namespace.View) error {
			sum = sum.Plus(v.Usage(id))
			return nil
		}))
	}
	return sum, err
}
