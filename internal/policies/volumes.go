package policies

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
	"github.com/terracefs/terrace/internal/tiers"
)

// volumes keeps the planner's picture of the cluster up to date.
type volumes struct {
	e *Engine
	// absent are on record, but not in the configuration.
	absent []namespace.Volume
	// stale is set when a volume's health has changed since the picture was taken.
	stale   atomic.Bool
	current atomic.Pointer[picture]

	mu      sync.Mutex                       // orders changes of current, and guards the fields below
	wasGone map[namespace.VolumeID]bool      // before the start, and not up since
	paused  map[namespace.VolumeID]time.Time // when each was last seen to be
	demand  map[namespace.VolumeID]int64
}

// picture is the volumes at one moment. It never changes.
type picture struct {
	volumes []plan.Volume
	usage   map[namespace.VolumeID]namespace.Usage
	cluster *plan.Cluster
	quotas  quotas
	shares  allowances
	// confines has the volumes of each share that lists some.
	confines map[namespace.ShareID]map[uint32]bool
}

func (p *picture) allows(share namespace.ShareID, volume uint32) bool {
	return p.confines[share] == nil || p.confines[share][volume]
}

func newVolumes(e *Engine) (*volumes, error) {
	vs := &volumes{
		e: e, wasGone: map[namespace.VolumeID]bool{}, paused: map[namespace.VolumeID]time.Time{}, demand: map[namespace.VolumeID]int64{},
	}
	recorded, err := e.ns.Volumes()
	if err != nil {
		return nil, err
	}
	for _, v := range recorded {
		if v.InUse() && e.member(v.ID) == nil {
			vs.absent = append(vs.absent, v)
		}
		standing, err := e.ns.Setting(standingSetting(v.ID))
		if err := errors.Join(err, e.loadSpeed(v.ID)); err != nil {
			return nil, err
		}
		vs.wasGone[v.ID] = strings.HasPrefix(string(standing), stateNames[plan.Gone])
	}
	_, err = vs.measure()
	return vs, err
}

// usage sums a volume's counts over the shares.
func (e *Engine) usage(volumes ...namespace.VolumeID) (map[namespace.VolumeID]namespace.Usage, error) {
	usage := make(map[namespace.VolumeID]namespace.Usage, len(volumes))
	for _, share := range e.shares {
		err := e.ns.View(share.ID, func(v *namespace.View) error {
			for _, id := range volumes {
				usage[id] = usage[id].Plus(v.Usage(id))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return usage, nil
}

// measure takes a picture with fresh counts.
func (vs *volumes) measure() (*picture, error) {
	var ids []namespace.VolumeID
	for _, m := range vs.e.opts.Volumes.All() {
		ids = append(ids, namespace.VolumeID(m.ID))
	}
	for _, v := range vs.absent {
		ids = append(ids, v.ID)
	}
	usage, err := vs.e.usage(ids...)
	if err != nil {
		return nil, err
	}
	left, err := vs.e.measureQuotas()
	if err != nil {
		return nil, err
	}
	return vs.take(usage, left), nil
}

// picture returns one whose health is current, without reading the store.
func (vs *volumes) picture() *picture {
	if vs.stale.Load() {
		last := vs.current.Load()
		return vs.take(last.usage, last.quotas)
	}
	// A picture that is being taken has cleared stale already.
	vs.mu.Lock()
	defer vs.mu.Unlock()
	return vs.current.Load()
}

func (vs *volumes) take(usage map[namespace.VolumeID]namespace.Usage, left quotas) *picture {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.stale.Store(false)
	p := &picture{usage: usage, quotas: left, shares: vs.e.newAllowances(left)}
	for _, m := range vs.e.opts.Volumes.All() {
		id, health := namespace.VolumeID(m.ID), m.Health()
		_, writable := m.Volume.(tiers.Writable)
		space := capped(m, health.Space, usage[id])
		v := declared(m.ID, m.Spec)
		v.Writable, v.State, v.Paused, v.Draining = writable, vs.state(id, health), health.Paused(), health.Draining
		v.ReadSpeed = vs.e.readSpeed(m)
		// The collector gives up garbage when its room is wanted.
		v.Total, v.Free = space.Total, max(space.Free+usage[id].Garbage+m.Others().Garbage, 0)
		p.volumes = append(p.volumes, v)
	}
	for _, v := range vs.absent {
		p.volumes = append(p.volumes, plan.Volume{ID: uint32(v.ID), Name: v.Name, State: plan.Gone})
	}
	p.cluster, p.confines = plan.NewCluster(p.volumes), vs.e.confines(p.volumes)
	vs.current.Store(p)
	return p
}

// declared returns what the configuration says of a volume.
func declared(id uint32, spec tiers.Spec) plan.Volume {
	return plan.Volume{
		ID: id, Name: spec.Name, Tier: spec.Tier, Host: spec.Host, Labels: spec.Labels,
		Durability: spec.Durability, Availability: spec.Availability, ReadSpeed: spec.ReadSpeed, Adopted: spec.Source != "",
	}
}

func (vs *volumes) state(id namespace.VolumeID, health tiers.Health) plan.State {
	if health.Paused() {
		vs.paused[id] = time.Now()
	}
	outage := min(time.Since(health.Since), time.Since(vs.paused[id]))
	switch {
	case health.Up:
		delete(vs.wasGone, id)
		return plan.Up
	case health.Lost, vs.wasGone[id], health.Probed && !health.Paused() && outage >= vs.e.opts.RepairAfter:
		return plan.Gone
	}
	return plan.Down
}

// capped applies a volume's capacity, which is for all groups, to its space. Free is negative if it holds more than that.
func capped(m *tiers.Member, space tiers.Space, usage namespace.Usage) tiers.Space {
	spec, others := &m.Spec, m.Others()
	left := spec.Capacity - usage.Bytes - usage.Slack - usage.Garbage - others.Bytes - others.Garbage
	switch {
	case spec.Capacity == 0:
		return space
	case space.Total == 0:
		return tiers.Space{Total: spec.Capacity, Free: left}
	}
	return tiers.Space{Total: min(space.Total, spec.Capacity), Free: min(space.Free, left)}
}

// takeDemand returns the most room that a new backing file has asked of a volume since the last call.
func (vs *volumes) takeDemand(id namespace.VolumeID) int64 {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	defer delete(vs.demand, id)
	return vs.demand[id]
}

var stateNames = [...]string{plan.Up: "up", plan.Down: "down", plan.Gone: "gone"}

// standingSetting holds the standing under which all of a volume's files were last evaluated.
func standingSetting(id namespace.VolumeID) string { return fmt.Sprint("policies/volume/", id) }

// standings sums up, for each volume, all that bears on the plans of the files on it.
func (e *Engine) standings(p *picture) map[namespace.VolumeID]string {
	hasNVMe := make(map[string]bool)
	for _, v := range p.volumes {
		hasNVMe[v.Host] = hasNVMe[v.Host] || v.Tier == tiers.NVMe
	}
	standings := make(map[namespace.VolumeID]string, len(p.volumes))
	for _, v := range p.volumes {
		h := fnv.New64a()
		fmt.Fprintf(h, "%q %q %q %g %g %d %t", v.Tier, v.Host, v.Labels, v.Durability, v.Availability, v.ReadSpeed, hasNVMe[v.Host])
		fmt.Fprint(h, v.Paused, v.Draining, e.isLost(namespace.VolumeID(v.ID)))
		for _, share := range e.shares {
			if !p.allows(share.ID, v.ID) {
				fmt.Fprint(h, " ", share.ID)
			}
		}
		standings[namespace.VolumeID(v.ID)] = fmt.Sprintf("%s %x", stateNames[v.State], h.Sum64())
	}
	return standings
}

// Place chooses the volume for a new backing file of need bytes, written from host. Paths are below
// the share's root. Its errors wrap tiers.ErrFull or tiers.ErrUnreachable.
func (e *Engine) Place(share namespace.ShareID, paths []string, host string, need int64, avoid ...namespace.VolumeID) (namespace.VolumeID, error) {
	avoided := make([]uint32, len(avoid))
	for i, id := range avoid {
		avoided[i] = uint32(id)
	}
	objs, now := e.matchNew(share, paths), e.volumes.picture()
	file := plan.File{Size: need, Writer: host, Share: now.shares[share]}
	chosen, err := now.cluster.Place(objs, file, rand.Uint64(), avoided...)
	if errors.Is(err, plan.ErrFull) { // a probe may have found room since, which df already shows
		chosen, err = e.volumes.take(now.usage, now.quotas).cluster.Place(objs, file, rand.Uint64(), avoided...)
	}
	switch {
	case errors.Is(err, plan.ErrFull), errors.Is(err, plan.ErrNoWritable):
		return 0, fmt.Errorf("%w: %w", tiers.ErrFull, err)
	case err != nil:
		return 0, fmt.Errorf("%w: %w", tiers.ErrUnreachable, err)
	}
	id := namespace.VolumeID(chosen)
	if need > 0 {
		e.volumes.mu.Lock()
		defer e.volumes.mu.Unlock()
		e.volumes.demand[id] = max(e.volumes.demand[id], need)
	}
	return id, nil
}
