package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/source"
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
		_, isTree := member.Volume.(source.Tree)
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
	nap.Wake(m.sweep)
}

func (m *Manager) recallFrom(v *volume) {
	for _, id := range m.clients.RecallVolume(v.id) {
		f := m.acquire(id)
		m.note(func() { f.troubled().abandoned = true })
		m.release(f)
	}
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
