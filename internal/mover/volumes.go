package mover

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/tiers"
)

// shunned is how long a mover declines a volume that it could not reach.
const shunned = 10 * time.Second

// volumes is the mover's own way to each volume.
type volumes struct {
	open      func(tiers.Spec, tiers.Marker) (tiers.Volume, error)
	openLocal func(tiers.Spec, tiers.Marker) (tiers.Volume, bool)

	mu     sync.Mutex // guards routes and what they point to
	routes map[identity]*route
}

// identity tells a volume from the one that it replaced, whose jobs may still be ending.
type identity struct {
	name   string
	marker tiers.Marker
}

func identify(v job.Volume) identity { return identity{v.Spec.Name, v.Marker} }

type route struct {
	job.Volume
	local, remote tiers.Volume
	failed        time.Time // when a probe last failed
}

func (r *route) close() {
	for _, v := range []tiers.Volume{r.local, r.remote} {
		if v != nil {
			_ = v.Close() // a finished copy is durable already
		}
	}
}

// route makes one if need be. The caller holds mu.
func (vs *volumes) route(v job.Volume) *route {
	if r := vs.routes[identify(v)]; r != nil {
		return r
	}
	if vs.routes == nil {
		vs.routes = make(map[identity]*route)
	}
	r := &route{Volume: v}
	vs.routes[identify(v)] = r
	return r
}

// survey drops the volumes that are gone or have changed, and finds out which are local now.
func (vs *volumes) survey(all []job.Volume) {
	vs.keepOnly(all)
	for _, v := range all {
		found, ok := vs.openLocal(v.Spec, v.Marker)
		if !ok {
			found = nil
		}
		vs.mu.Lock()
		r := vs.route(v)
		if r.failed = (time.Time{}); r.local == nil || !ok {
			r.local, found = found, r.local
		}
		vs.mu.Unlock()
		if found != nil {
			_ = found.Close()
		}
	}
}

func (vs *volumes) keepOnly(all []job.Volume) {
	listed := make(map[identity]job.Volume)
	for _, v := range all {
		listed[identify(v)] = v
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	for id, r := range vs.routes {
		if v, ok := listed[id]; !ok || !reflect.DeepEqual(r.Volume, v) {
			r.close()
			delete(vs.routes, id)
		}
	}
}

func (vs *volumes) close() { vs.keepOnly(nil) }

// get prefers the local file system to the network.
func (vs *volumes) get(v job.Volume) (tiers.Volume, error) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	r := vs.route(v)
	if r.local != nil {
		return r.local, nil
	}
	if r.remote == nil {
		remote, err := vs.open(v.Spec, v.Marker)
		if err != nil {
			return nil, err
		}
		r.remote = remote
	}
	return r.remote, nil
}

// reachable probes a volume, and remembers a failure.
func (vs *volumes) reachable(ctx context.Context, v job.Volume) bool {
	volume, err := vs.get(v)
	if err == nil {
		_, err = volume.Probe(ctx)
	}
	if err != nil {
		vs.mu.Lock()
		defer vs.mu.Unlock()
		vs.route(v).failed = time.Now()
	}
	return err == nil
}

func (vs *volumes) names() (local, unreachable []string) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	local = []string{}
	for id, r := range vs.routes {
		if r.local != nil {
			local = append(local, id.name)
		}
		if time.Since(r.failed) < shunned {
			unreachable = append(unreachable, id.name)
		}
	}
	slices.Sort(local)
	return slices.Compact(local), unreachable
}
