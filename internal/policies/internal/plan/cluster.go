// Package plan decides where a file's copies belong. It does no I/O and keeps no history: the same
// cluster, file and objectives always give the same plan.
//
// All of a file's objectives apply together. Keeping the data safe beats a prohibition, which beats
// a placement. No file bounces, because an allowed copy is dropped only if nothing asks for it, and a
// prohibited one is made only while the file lacks protection and dropped only while it has enough without it.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tiers"
)

// State is how far a volume can be relied on.
type State uint8

const (
	// Up is reachable. Only copies on such volumes are good.
	Up State = iota
	// Down has been unreachable for less than repair_after. Its copies count against making new
	// ones, but it is never a source, a target or a reason to drop another copy.
	Down
	// Gone has been unreachable for longer, or is lost. Its copies count for nothing, and are left
	// on record.
	Gone
)

// Volume is what the planner knows of a volume.
type Volume struct {
	ID     uint32
	Name   string
	Tier   tiers.Tier
	Host   string
	Labels map[string]string
	// Durability and Availability are in nines. Zero means the tier's default.
	Durability, Availability float64
	// ReadSpeed is in bytes per second. Zero means unknown.
	ReadSpeed int64
	// Writable is set if the volume takes writes in place.
	Writable bool
	// Free and Total are in bytes. A Total of zero means unlimited.
	Free, Total int64
	// Incoming is the bytes that are on their way to it.
	Incoming int64
	State    State
	// A Paused volume may go away for a time, and all is to leave a Draining one. Neither takes new data.
	Paused, Draining bool
	// Adopted is set for a source. Its copies count, and it is never given one.
	Adopted bool
}

// quality is something that is counted in nines.
type quality uint8

const (
	durability quality = iota
	availability
)

var qualityNames = [...]string{durability: "durability", availability: "availability"}

// defaultNines has each tier's, by rank.
var defaultNines = [...][3]float64{durability: {3, 6, 11}, availability: {2, 4, 4}}

const (
	maxReserve = 1 << 30
	// unlimitedFree stands in for the free space of a volume without a limit.
	unlimitedFree = 1 << 60
)

type volume struct {
	Volume
	index   int
	seed    uint64
	domain  int // shared by the volumes that fail together
	nines   [len(qualityNames)]float64
	reserve int64
	free    atomic.Int64
	placed  atomic.Int64  // new files that Place has sent here
	load    *atomic.Int64 // bytes on their way to its domain
	onGPU   bool          // its domain has NVMe
}

// Cluster is a snapshot of the volumes, indexed for planning. It is safe for concurrent use.
type Cluster struct {
	volumes    []volume
	byID       map[uint32]*volume
	all        *pool
	hostNVMe   map[string]*pool
	draining   *pool
	selectable []objectives.Volume // parallel to volumes

	selected poolCache // by selector or speed
	allowed  poolCache // by set of bans
}

// NewCluster indexes the volumes. Their order does not matter.
func NewCluster(volumes []Volume) *Cluster {
	c := &Cluster{
		volumes:  make([]volume, len(volumes)),
		byID:     make(map[uint32]*volume, len(volumes)),
		hostNVMe: map[string]*pool{},
	}
	var all []*volume
	domains, drives, hasNVMe := map[string]int{}, map[string][]*volume{}, map[int]bool{}
	for i, given := range slices.SortedFunc(slices.Values(volumes), func(a, b Volume) int { return cmp.Compare(a.ID, b.ID) }) {
		v := &c.volumes[i]
		v.init(given, i)
		host := strings.ToLower(v.Host)
		if host != "" && v.Tier != tiers.S3 {
			if _, known := domains[host]; !known {
				domains[host] = i
			}
			v.domain = domains[host]
		}
		if v.Tier == tiers.NVMe {
			hasNVMe[v.domain] = true
			drives[host] = append(drives[host], v)
		}
		all, c.byID[v.ID] = append(all, v), v
		c.selectable = append(c.selectable, objectives.Volume{Name: v.Name, Tier: string(v.Tier), Host: v.Host, Labels: v.Labels})
	}
	loads := make([]atomic.Int64, len(all))
	for _, v := range all {
		v.onGPU, v.load = hasNVMe[v.domain], &loads[v.domain]
		v.load.Add(v.Incoming)
	}
	c.all, c.draining = newPool(all), newPool(filter(all, func(v *volume) bool { return v.Draining }))
	delete(drives, "")
	for host, own := range drives {
		c.hostNVMe[host] = newPool(own)
	}
	return c
}

func (v *volume) init(given Volume, index int) {
	v.Volume, v.index, v.domain, v.seed = given, index, index, mix(uint64(given.ID))
	for q, declared := range [...]float64{durability: v.Durability, availability: v.Availability} {
		v.nines[q] = cmp.Or(declared, defaultNines[q][v.Tier.Rank()])
	}
	v.reserve = Reserve(v.Total)
	v.free.Store(v.Free)
	if v.Total == 0 {
		v.free.Store(unlimitedFree)
	}
}

// Reserve returns the room that moves leave free on a volume of some size.
func Reserve(total int64) int64 { return min(total/100, maxReserve) }

// Debit counts bytes as on their way to a volume, so that later plans allow for the moves already
// planned. A negative amount takes that back.
func (c *Cluster) Debit(id uint32, bytes int64) {
	if v := c.byID[id]; v != nil {
		v.load.Add(bytes)
		c.Credit(id, -bytes)
	}
}

// Credit adds to a volume's free space.
func (c *Cluster) Credit(id uint32, bytes int64) {
	if v := c.byID[id]; v != nil && v.Total != 0 {
		v.free.Add(bytes)
	}
}

// IsGone reports whether the copies on a volume count for nothing.
func (c *Cluster) IsGone(id uint32) bool { return c.byID[id] == nil || c.byID[id].State == Gone }

func (v *volume) open() bool { return !v.Paused && !v.Draining }

// fits reports whether v has room for size bytes, its reserve included.
func (v *volume) fits(size int64) bool { return v.free.Load() >= max(size, 1) }

// fitsWell reports whether v has room for size bytes beside its reserve.
func (v *volume) fitsWell(size int64) bool { return v.free.Load()-v.reserve >= max(size, 1) }

var noVolumes = newPool(nil)

// writerPool returns the NVMe volumes of a host.
func (c *Cluster) writerPool(host string) *pool {
	return cmp.Or(c.hostNVMe[strings.ToLower(host)], noVolumes)
}

// resolve returns the volumes that s selects for a file.
func (c *Cluster) resolve(s objectives.Selector, f File) *pool {
	switch {
	case s.IsWriter():
		return c.writerPool(f.Writer)
	case s.IsReaders():
		var drives []*volume
		for _, host := range f.Readers {
			drives = append(drives, c.writerPool(host).members...)
		}
		slices.SortFunc(drives, byIndex)
		return newPool(slices.Compact(drives))
	}
	return c.selected.get(s.String(), func() (members []*volume) {
		for _, i := range s.Select(c.selectable) {
			members = append(members, &c.volumes[i])
		}
		return members
	})
}

// asFastAs returns the volumes that are known to read at a speed.
func (c *Cluster) asFastAs(speed int64) *pool {
	return c.selected.get(fmt.Sprint("speed ", speed), func() []*volume {
		return filter(c.all.members, func(v *volume) bool { return v.ReadSpeed >= speed })
	})
}
