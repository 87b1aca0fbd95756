package plan

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tiers"
)

// world is one file among random volumes and objectives. It judges plans by its own arithmetic.
type world struct {
	t       *rapid.T
	volumes []Volume // a volume's id is its index
	objs    []*objectives.Objective
	file    File
}

func oneOf[T any](t *rapid.T, label string, options ...T) T {
	return rapid.SampledFrom(options).Draw(t, label)
}

func newWorld(t *rapid.T) *world {
	w := &world{t: t}
	for i := range rapid.IntRange(1, 8).Draw(t, "volumes") {
		v := Volume{
			ID: uint32(i), Name: fmt.Sprint("v", i), Total: 1 << 40, Free: 1 << 39,
			Tier:         oneOf(t, "tier", tiers.NVMe, tiers.NVMe, tiers.NAS, tiers.S3),
			Labels:       map[string]string{"rack": oneOf(t, "rack", "a", "b", "c", "")},
			Durability:   oneOf(t, "nines", 3.0, 6, 11, 4.5),
			Availability: oneOf(t, "available", 2.0, 4, 1.5),
			ReadSpeed:    oneOf[int64](t, "speed", 0, 1e9, 3e9),
		}
		if v.Tier != tiers.S3 {
			v.Host = oneOf(t, "host", "h1", "h2", "h3", "h4")
		}
		w.volumes = append(w.volumes, v)
	}
	ids := rapid.Uint32Range(0, uint32(len(w.volumes)-1))
	w.file = File{
		ID: rapid.Uint64().Draw(t, "id"), Size: 1, Writer: oneOf(t, "writer", "h1", ""),
		Readers: oneOf(t, "readers", nil, []string{"h2"}, []string{"h3", "h1"}),
		Copies:  rapid.SliceOfNDistinct(ids, 1, -1, rapid.ID).Draw(t, "copies"),
	}
	return w
}

// disturb draws new objectives and faults.
func (w *world) disturb() {
	for i := range w.volumes {
		w.volumes[i].State = oneOf(w.t, "state", Up, Up, Up, Up, Down, Gone)
		w.volumes[i].Free = oneOf[int64](w.t, "free", 1<<39, 1<<35, 1<<38, 0)
		closed := oneOf(w.t, "closed", "", "", "", "", "", "", "paused", "draining")
		w.volumes[i].Paused, w.volumes[i].Draining = closed == "paused", closed == "draining"
	}
	selectors := rapid.SliceOfN(rapid.SampledFrom(strings.Fields("nvme nas s3 writer readers rack=a rack=b v0 v1 h2 'h[1-3]'")), 1, 2)
	var list []string
	for i := range rapid.IntRange(0, 4).Draw(w.t, "objectives") {
		ask := oneOf(w.t, "ask", "place_on", "exclude_from", "confine_to", "copies", "durability",
			"place_on_every", "availability", "read_speed")
		switch ask {
		case "copies":
			ask += fmt.Sprintf(": %d, spread: %s", oneOf(w.t, "count", 2, 1, 3), oneOf(w.t, "spread", "host", "rack"))
		case "read_speed":
			ask += ": " + oneOf(w.t, "speed", "1GB/s", "2GB/s")
		case "durability", "availability":
			ask += fmt.Sprint(": ", oneOf(w.t, "nines", 6, 3, 9, 14))
		default:
			ask += ": [" + strings.Join(selectors.Draw(w.t, "selectors"), ", ") + "]"
		}
		list = append(list, fmt.Sprintf("{name: o%d, %s}", i, ask))
	}
	w.objs = parseObjectives(w.t, "["+strings.Join(list, ", ")+"]")
}

func (w *world) good(ids []uint32) []uint32 {
	return filter(ids, func(id uint32) bool { return w.volumes[id].State == Up })
}

// protects reports whether the copies meet every copies, durability and availability.
func (w *world) protects(ids []uint32) bool {
	hosts, racks, nines := map[string]float64{}, map[string]bool{}, 0.0
	uptimes, available := map[string]float64{}, 0.0
	for _, id := range ids {
		v := w.volumes[id]
		host := v.Host
		if v.Tier == tiers.S3 {
			host = v.Name
		}
		hosts[host], racks[v.Labels["rack"]] = max(hosts[host], v.Durability), true
		uptimes[host] = max(uptimes[host], v.Availability)
	}
	delete(racks, "")
	for host, n := range hosts {
		nines, available = nines+n, available+uptimes[host]
	}
	domains := map[string]int{"host": len(hosts), "rack": len(racks)}
	return len(ids) > 0 && !slices.ContainsFunc(w.objs, func(o *objectives.Objective) bool {
		return nines < o.Durability || available < o.Availability || domains[o.Spread] < o.Copies
	})
}

func (w *world) selecting(id uint32) func(objectives.Selector) bool {
	v := w.volumes[id]
	return func(s objectives.Selector) bool {
		switch text := s.String(); text {
		case "writer":
			return v.Tier == tiers.NVMe && v.Host == w.file.Writer
		case "readers":
			return v.Tier == tiers.NVMe && slices.Contains(w.file.Readers, v.Host)
		case "h[1-3]":
			return v.Host != "" && v.Host != "h4"
		default:
			return slices.Contains([]string{v.Name, v.Host, string(v.Tier), "rack=" + v.Labels["rack"]}, text)
		}
	}
}

// placed reports whether the copies meet every read_speed and place_on_every.
func (w *world) placed(ids []uint32) bool {
	for _, o := range w.objs {
		if !slices.ContainsFunc(ids, func(id uint32) bool { return w.volumes[id].ReadSpeed >= o.ReadSpeed }) {
			return false
		}
		for _, s := range slices.Concat(o.PlaceOnEvery, filter(o.PlaceOn, objectives.Selector.IsReaders)) {
			for _, v := range w.volumes {
				serves := func(id uint32) bool {
					return w.selecting(id)(s) && (id == v.ID || v.Host != "" && w.volumes[id].Host == v.Host)
				}
				if v.State != Gone && w.selecting(v.ID)(s) && !slices.ContainsFunc(ids, serves) {
					return false
				}
			}
		}
	}
	return true
}

func (w *world) prohibited(id uint32) bool {
	selects := w.selecting(id)
	return slices.ContainsFunc(w.objs, func(o *objectives.Objective) bool {
		return slices.ContainsFunc(o.ExcludeFrom, selects) || len(o.ConfineTo) > 0 && !slices.ContainsFunc(o.ConfineTo, selects)
	})
}

// isOpen reports whether a volume could be given a copy.
func (w *world) isOpen(id uint32) bool {
	v := w.volumes[id]
	return v.State == Up && v.Free > 0 && !v.Paused && !v.Draining
}

func (w *world) isClosed(id uint32) bool { return w.volumes[id].Paused || w.volumes[id].Draining }

func (w *world) require(ok bool, rule string, p Plan) {
	if !ok {
		w.t.Fatalf("%s\nfile: %+v\nplan: %+v", rule, w.file, p)
	}
}

// step checks one plan and starts its work.
func (w *world) step() Plan {
	f := &w.file
	p := NewCluster(w.volumes).Plan(*f, w.objs)
	reversed := slices.Clone(w.volumes)
	slices.Reverse(reversed)
	w.require(reflect.DeepEqual(p, NewCluster(reversed).Plan(*f, w.objs)), "plans are deterministic", p)
	w.require(!p.Protected || w.protects(w.good(f.Copies)), "Protected rests on good copies", p)
	w.require(!p.Aligned || len(p.Add)+len(p.Drop)+len(p.Blocked) == 0, "an aligned file is left alone", p)
	w.require(!p.Aligned || w.placed(f.Copies), "an aligned file is where it is asked to be", p)
	for _, source := range p.From {
		w.require(slices.Contains(w.good(f.Copies), source), "a seed is a good copy", p)
	}
	for _, id := range p.Add {
		w.require(len(w.good(f.Copies)) > 0, "a copy needs a source", p)
		w.require(w.isOpen(id), "a target is up, open and has room", p)
		w.require(!slices.Contains(f.Copies, id) && !slices.Contains(f.Incoming, id), "a target is new", p)
		w.require(!w.prohibited(id) || !w.protects(w.good(f.Copies)) || slices.ContainsFunc(f.Copies, w.isClosed), "only safety overrides a prohibition", p)
		f.Incoming = append(f.Incoming, id)
	}
	for _, id := range p.Drop {
		w.require((w.prohibited(id) || w.volumes[id].Draining) && w.volumes[id].State != Gone, "only prohibited copies that count are dropped", p)
		f.Copies = filter(f.Copies, func(c uint32) bool { return c != id })
		w.require(w.protects(w.good(f.Copies)), "the good copies that remain are enough", p)
	}
	return p
}

// settle lets copies finish in any order until nothing is left to do.
func (w *world) settle() {
	f, dropped := &w.file, map[uint32]bool{}
	for round := 0; ; round++ {
		p := w.step()
		w.require(round <= 3*len(w.volumes), "planning converges", p)
		for _, id := range p.Add {
			w.require(!dropped[id], "no file bounces", p)
		}
		for _, id := range p.Drop {
			dropped[id] = true
		}
		if len(f.Incoming) > 0 {
			i := rapid.IntRange(0, len(f.Incoming)-1).Draw(w.t, "finishes")
			f.Copies = append(f.Copies, f.Incoming[i])
			f.Incoming = slices.Delete(f.Incoming, i, i+1)
		} else if len(p.Drop) == 0 {
			w.checkSettled(p)
			return
		}
	}
}

func (w *world) checkSettled(p Plan) {
	w.require(p.Aligned == (len(p.Blocked) == 0), "a file at rest is aligned or says why not", p)
	w.require(reflect.DeepEqual(p, w.step()), "a file at rest stays still", p)
	counted := filter(w.file.Copies, func(id uint32) bool { return w.volumes[id].State != Gone })
	possible := slices.Clone(counted)
	for _, v := range w.volumes {
		if w.isOpen(v.ID) {
			possible = append(possible, v.ID)
		}
	}
	refuge := func(id uint32) bool { return w.volumes[id].State == Up && !w.volumes[id].Paused }
	if len(w.good(counted)) > 0 {
		w.require(slices.ContainsFunc(counted, refuge) == slices.ContainsFunc(possible, refuge), "no file needlessly depends on a paused volume", p)
		w.require(w.protects(counted) == w.protects(possible), "protection that can be had is had", p)
	}
}

// await settles the file while some of the objectives that it fails wait for their schedules.
func (w *world) await() {
	c, f, dropped := NewCluster(w.volumes), &w.file, map[uint32]bool{}
	scheduled := filter(w.objs, func(*objectives.Objective) bool { return rapid.Bool().Draw(w.t, "scheduled") })
	for {
		p := c.PlanWaiting(*f, w.objs, filter(scheduled, func(o *objectives.Objective) bool { return !c.Meets(*f, o) }))
		if len(p.Add)+len(p.Drop) == 0 {
			return
		}
		for _, id := range p.Drop {
			dropped[id], f.Copies = true, filter(f.Copies, func(c uint32) bool { return c != id })
			w.require(w.protects(w.good(f.Copies)), "what a waiting objective needs stays", p)
		}
		for _, id := range p.Add {
			w.require(!dropped[id], "no file bounces while it waits", p)
			f.Copies = append(f.Copies, id)
		}
	}
}

// evict takes a settled file off one of its volumes, if that can be done.
func (w *world) evict() {
	c, f := NewCluster(w.volumes), &w.file
	from, before := rapid.SampledFrom(f.Copies).Draw(w.t, "evicted"), c.Plan(*f, w.objs)
	e := c.Evict(*f, w.objs, from, true)
	for _, id := range e.Add {
		w.require(w.isOpen(id) && !w.prohibited(id) && w.volumes[id].Tier.Rank() > w.volumes[from].Tier.Rank(), "a file goes down to an allowed volume", before)
		f.Copies = append(f.Copies, id)
	}
	if !e.Possible() {
		return
	}
	w.require(c.Evict(*f, w.objs, from, true).Drop, "one step down is enough", before)
	f.Copies = filter(f.Copies, func(id uint32) bool { return id != from })
	after := c.Plan(*f, w.objs)
	w.require(w.protects(w.good(f.Copies)), "an eviction leaves enough good copies", after)
	w.require((after.Safe || !before.Safe) && (after.Aligned || !before.Aligned), "an eviction undoes nothing", after)
	w.require(len(after.Add) == 0, "an evicted file does not bounce", after)
}

func TestConvergesAndKeepsDataSafe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		for range 8 {
			w.disturb()
			end := NewCluster(w.volumes).Forecast(w.file, w.objs)
			w.require(end.Plan.Aligned == (len(end.Plan.Blocked) == 0), "a forecast ends aligned or says why not", end.Plan)
			if rapid.Bool().Draw(t, "awaits") {
				w.await()
			}
			w.settle()
			w.evict()
		}
	})
}
