package mover

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/tiers"
)

// shunned is how long a mover declines a volume that it could not reach.
const shunned = 10 * time.Second

// volumes is the mover's own way to each volume.
type volumes struct {
	open      func(tiers.Spec, tiers.Marker) (tiers.Volume, error)
	openLocal func(tiers.Spec, tiers.Marker) (tiers.Volume, bool)

	mu     sync.Mutex // guards routes and what they point to
	routes map[string]*route
}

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

// route starts afresh if the volume's description has changed. The caller holds mu.
func (vs *volumes) route(v job.Volume) *route {
	r := vs.routes[v.Spec.Name]
	if r != nil && reflect.DeepEqual(r.Volume, v) {
		return r
	}
	if r != nil {
		r.close()
	}
	if vs.routes == nil {
		vs.routes = make(map[string]*route)
	}
	r = &route{Volume: v}
	vs.routes[v.Spec.Name] = r
	return r
}

// survey finds out which volumes are local now.
func (vs *volumes) survey(all []job.Volume) {
	listed := make(map[string]bool)
	for _, v := range all {
		listed[v.Spec.Name] = true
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
	vs.forget(listed)
}

func (vs *volumes) forget(except map[string]bool) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	for name, r := range vs.routes {
		if !except[name] {
			r.close()
			delete(vs.routes, name)
		}
	}
}

func (vs *volumes) close() { vs.forget(nil) }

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
	for name, r := range vs.routes {
		if r.local != nil {
			local = append(local, name)
		}
		if time.Since(r.failed) < shunned {
			unreachable = append(unreachable, name)
		}
	}
	slices.Sort(local)
	return local, unreachable
}
