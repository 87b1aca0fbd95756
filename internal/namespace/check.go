package namespace

import (
	"fmt"

	"github.com/terracefs/terrace/internal/kv"
)

// Check verifies that a share's records agree with each other, and reports each fault. It reads
// the whole share in one view, and its memory grows with the number of objects.
func (v *View) Check(report func(fault string)) {
	c := checker{
		View: v, report: report,
		rows: make(map[kv.Table]int), usage: make(map[VolumeID]Usage), objects: make(map[uint64]bool),
		live: make(map[uint64]Tally),
	}
	c.each(tInodes, func(k, _ []byte) { c.file(ID(uint64At(k, 0))) })
	c.each(tPacks, func(k, _ []byte) { c.pack(uint64At(k, 0)) })
	c.each(tReserved, func(k, _ []byte) { c.object(uint64At(k, 0), "the reservations") })
	c.each(tXattrs, func(k, _ []byte) {
		if id := ID(uint64At(k, 0)); c.r.Get(tInodes, idKey(id)) == nil {
			c.faultf("inode %#x is gone but has an extended attribute", id)
		}
	})
	c.garbage()
	c.adoptions()
	c.totals()
}

type checker struct {
	*View
	report  func(string)
	rows    map[kv.Table]int // how many keys the inodes call for
	usage   map[VolumeID]Usage
	objects map[uint64]bool
	live    map[uint64]Tally // by pack

	unscanned int64 // folders
}

func (c *checker) faultf(format string, args ...any) { c.report(fmt.Sprintf(format, args...)) }

var indexNames = map[kv.Table]string{
	tNames: "names", tCookies: "cookies", tLinks: "links", tOnVolume: "volume",
	tDue: "due", tOpen: "open", tOrphans: "orphan", tTimers: "timer", tInPack: "pack member", tDecayed: "decayed pack",
}

func (c *checker) indexed(t kv.Table, k key, id ID) {
	c.rows[t]++
	if c.r.Get(t, k) == nil {
		c.faultf("inode %#x is missing from the %s index", id, indexNames[t])
	}
}

func (c *checker) object(object uint64, holder string) {
	if c.objects[object] {
		c.faultf("object %#x of %s is also held elsewhere", object, holder)
	}
	if ID(object).Serial() >= uvarint(c.r.Get(tSerials, shareKey(c.share))) {
		c.faultf("object %#x of %s was never handed out", object, holder)
	}
	c.objects[object] = true
}

func (c *checker) file(id ID) {
	ino, err := c.Inode(id)
	if err != nil {
		c.report(err.Error())
		return
	}
	c.names(ino)
	if ino.Unscanned {
		c.unscanned++
	}
	c.usage[0] = c.usage[0].Plus(ino.usage())
	if ino.Intent != nil {
		c.indexed(tOpen, idKey(id), id)
	}
	if ino.orphan() {
		c.indexed(tOrphans, idKey(id), id)
	}
	if !ino.Due.IsZero() {
		c.indexed(tDue, dueKey(ino.Due, id), id)
	}
	for timer, t := range ino.timers() {
		if !t.IsZero() {
			c.indexed(tTimers, timerKey(Timer(timer), t, id), id)
		}
	}
	if ino.Type == Regular && ino.Size > 0 && len(ino.Copies) == 0 {
		c.faultf("inode %#x has %d bytes and no copy", id, ino.Size)
	}
	objects := ino.objects()
	for i, h := range objects {
		c.object(h.object, fmt.Sprintf("inode %#x", id))
		c.usage[h.volume] = c.usage[h.volume].Plus(Usage{Files: 1, Bytes: h.size})
		if h.pack != 0 {
			c.usage[h.volume] = c.usage[h.volume].Plus(Usage{Slack: -h.size})
			c.member(ino, h, objects[:i])
		}
		if _, seen := h.in(objects[:i]); !seen {
			c.indexed(tOnVolume, onVolumeKey(h.volume, id), id)
		}
	}
}

func (c *checker) names(ino *Inode) {
	var links uint32
	for l := range c.links(ino) {
		if links++; links > 1 {
			c.rows[tLinks]++
		}
		c.rows[tCookies]++
		c.rows[tNames]++
		byCookie := c.decodeEntry(l.cookie, c.r.Get(tCookies, idKey(l.dir).uint64(l.cookie)))
		if byName, _ := c.entry(l.dir, byCookie.Name); byName != byCookie || byName.File != ino.ID {
			c.faultf("inode %#x claims a name in folder %#x that is not its own", ino.ID, l.dir)
		}
	}
	if _, err := c.Paths(ino); err != nil {
		c.report(err.Error())
	}
	if _, known := c.Member(ino.successor, ino.ID); ino.holdsDeleted() && !known {
		c.faultf("folder %#x holds a deleted set that is not on record", ino.ID)
	}
	if ino.Type == Dir {
		links = 2
		for e := range c.Entries(ino.ID, 0) {
			if child, err := c.Inode(e.File); err == nil && child.Type == Dir {
				links++
			}
		}
	}
	if links != ino.Links {
		c.faultf("inode %#x counts %d links and has %d", ino.ID, ino.Links, links)
	}
}

func (c *checker) garbage() {
	c.each(tGarbage, func(k, value []byte) {
		g := c.decodeGarbage(k, value)
		c.object(g.Object, "the deletion queue")
		c.usage[g.Volume] = c.usage[g.Volume].Plus(Usage{Garbage: g.Size})
	})
}

func (c *checker) totals() {
	for t, name := range indexNames {
		rows := 0
		c.each(t, func(_, _ []byte) { rows++ })
		if rows != c.rows[t] {
			c.faultf("the %s index has %d entries, and the inodes call for %d", name, rows, c.rows[t])
		}
	}
	c.each(tUsage, func(k, _ []byte) {
		volume := volumeAt(k, shareKeySize)
		c.usage[volume] = c.usage[volume].minus(c.Usage(volume))
	})
	for volume, off := range c.usage {
		if off != (Usage{}) {
			c.faultf("the counters of volume %d are off by %+v", volume, off)
		}
	}
}
