package client

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/nfs4"
)

const (
	// A pack is read whole if one member in denseShare will be wanted, judged by at least denseSample.
	denseShare, denseSample = 8, 4
	// worthLocating is the shortest list that is worth a round trip to find that it has no members.
	worthLocating = 32
	// locateBytes keeps a call with long names within what a server takes.
	locateBytes = 256 << 10
)

// member is a file's place in a pack on this host. It is zero for a file that is read through the server.
type member struct {
	pack           *os.File
	offset, length int64
	preloaded      bool
}

// stretch is as many names as one call locates.
type stretch struct {
	names   []string
	members []member
	done    chan struct{} // closed when members are set
}

func newStretch(names []string) *stretch {
	n := 0
	for size := 0; n < min(len(names), bypass.MaxLocate) && size < locateBytes; n++ {
		size += len(names[n])
	}
	return &stretch{names[:n], make([]member, n), make(chan struct{})}
}

// locate finds the members among a stretch's names. After any failure there are just fewer.
func (c *Client) locate(s *stretch, plan *preloads) {
	defer close(s.done)
	if c.packs.unknown.Load() || plan.names < worthLocating && !c.packs.inUse() {
		return
	}
	asked := make([]string, len(s.names))
	for i, name := range s.names {
		if checkName(name) == nil {
			asked[i] = name
		}
	}
	mount := c.mounts.of(s.names[0])
	found, err := mount.Locate(c.ctx, asked)
	if errors.Is(err, nfs4.ErrOpIllegal) {
		c.packs.unknown.Store(true)
	}
	packs := make([]member, 1+len(found.Packs)) // by Place.Pack, so the first is none
	for i, p := range found.Packs {
		packs[1+i].pack = c.borrow(mount, p)
	}
	for _, i := range plan.note(found, packs) {
		preload(packs[1+i].pack, 0, found.Packs[i].Size)
	}
	for i, place := range found.Places {
		if m := packs[place.Pack]; m.pack != nil {
			s.members[i] = member{m.pack, place.Offset, place.Length, m.preloaded}
		}
	}
}

// preloads chooses the packs that one call of ReadFiles reads whole. In shuffled order a pack's members
// are far apart in the list, so their number is foretold from the names that have been located so far.
type preloads struct {
	names int

	mu      sync.Mutex
	located int
	seen    map[uint64]int // members, by pack; -1 once it has been chosen
	// room keeps packs from pushing each other out of the page cache before they are used.
	room int64
}

func newPreloads(names int) *preloads {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // its argument is valid
	return &preloads{names: names, seen: make(map[uint64]int), room: int64(host.Totalram) * int64(host.Unit) / 4}
}

// note counts a stretch, marks the packs that have been chosen, and returns those of found.Packs that are new among them.
func (p *preloads) note(found bypass.Located, packs []member) (chosen []int) {
	counts := make([]int, len(packs))
	for _, place := range found.Places {
		counts[place.Pack]++
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.located += len(found.Places)
	for i, pack := range found.Packs {
		seen := p.seen[pack.ID]
		if seen >= 0 && packs[1+i].pack != nil {
			seen += counts[1+i]
			if seen >= denseSample && seen*p.names/p.located*denseShare >= int(pack.Members) && pack.Size <= p.room {
				seen, p.room, chosen = -1, p.room-pack.Size, append(chosen, i)
			}
		}
		p.seen[pack.ID], packs[1+i].preloaded = seen, seen < 0
	}
	return chosen
}

// askDisk has the disk work on all the members at once, with no thread for each.
func askDisk(members []member) {
	for _, m := range members {
		if m.pack != nil && !m.preloaded {
			preload(m.pack, m.offset, m.length)
		}
	}
}

// read reports false if the server must be asked. Only it can deal with a damaged copy.
func (m member) read() ([]byte, bool) {
	if m.pack == nil {
		return nil, false
	}
	data := make([]byte, m.length)
	_, err := m.pack.ReadAt(data, m.offset)
	return data, err == nil
}
