package nfs

import (
	"math"
	"os"
	"strings"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

// locate says where files lie in the packs on the caller's host. It is Terrace's own operation,
// and stands for the LOOKUPs and the anonymous READ of each path. A pack never changes, so a place
// stays true of the version that the file has now, and the client holds no state.
//
// Whatever is out of the ordinary gets no place. The client then asks as usual, and learns why.
func (c *compound) locate() error {
	paths := make([]string, c.r.Count(bypass.MaxLocate))
	for i := range paths {
		paths[i] = c.r.String(bypass.MaxPath)
	}
	top, err := c.searchable()
	if err != nil {
		return err
	}
	s := search{compound: c, top: top.ID, folders: make(map[string]namespace.ID), packs: make(map[uint64]uint32)}
	s.Places = make([]bypass.Place, len(paths))
	files := make([]namespace.ID, len(paths))
	if top.ID != pseudoRoot && c.client.Host() != "" {
		err = c.ns.View(top.ID.Share(), func(v *namespace.View) error {
			for i, path := range paths {
				if ino := s.readable(v, path); ino != nil {
					files[i], s.Places[i] = ino.ID, s.place(v, ino)
				}
			}
			return nil
		})
	}
	for i, id := range files {
		if s.Places[i].Pack == 0 {
			continue
		}
		// The grace period, another's write delegation or an open that denies reading.
		if _, inTheWay := c.state.CheckIO(c.client, id, nfs4.AnonymousStateID, nfs4.ShareRead); inTheWay != nil {
			s.Places[i] = bypass.Place{}
		} else {
			c.used(id)
		}
	}
	s.Write(c.w)
	return err
}

// search is one locate under way.
type search struct {
	*compound
	bypass.Located
	top     namespace.ID
	folders map[string]namespace.ID // by path with its last slash; zero if out of reach
	packs   map[uint64]uint32       // as Places number them
}

// child is one LOOKUP in a folder that the caller may search. It returns nil for any failure.
func (s *search) child(v *namespace.View, path string) *namespace.Inode {
	at := strings.LastIndexByte(path, '/') + 1
	dir := s.folder(v, path[:at])
	if dir == 0 || s.namesStatus(path[at:]) {
		return nil
	}
	ino, _ := v.Child(dir, path[at:])
	return ino
}

func (s *search) folder(v *namespace.View, path string) namespace.ID {
	if path == "" {
		return s.top
	}
	id, known := s.folders[path]
	if !known {
		if dir := s.child(v, path[:len(path)-1]); dir != nil && dir.Type == namespace.Dir && s.cred().May(dir, namespace.Execute) {
			id = dir.ID
		}
		s.folders[path] = id
	}
	return id
}

// readable returns a sealed file that the caller may open for reading, or nil.
func (s *search) readable(v *namespace.View, path string) *namespace.Inode {
	ino := s.child(v, path)
	if ino == nil || ino.Type != namespace.Regular || ino.Intent != nil || s.mayOpen(ino, nfs4.ShareRead) != nil {
		return nil
	}
	return ino
}

func (s *search) place(v *namespace.View, ino *namespace.Inode) bypass.Place {
	for _, c := range ino.Copies {
		if !c.Packed() || c.Damaged {
			continue
		}
		number, known := s.packs[c.Pack]
		if !known {
			number = s.offer(v, c.Pack)
			s.packs[c.Pack] = number
		}
		if number > 0 {
			return bypass.Place{Pack: number, Offset: c.Offset, Length: c.Length}
		}
	}
	return bypass.Place{}
}

// offer adds a pack to the result and returns its number, or 0 if it is not on the caller's host.
func (s *search) offer(v *namespace.View, id uint64) uint32 {
	pack, found := v.Pack(id)
	if !found || pack.Size > math.MaxInt32 || !s.data.OnHostOf(s.actor(), pack.Volume) {
		return 0
	}
	s.Packs = append(s.Packs, bypass.Pack{
		ID: id, Volume: uint32(pack.Volume), Lender: uint32(os.Geteuid()),
		Size: pack.Size, Members: uint32(pack.Written.Count), Ticket: s.ticket(id, s.client.ID),
	})
	return uint32(len(s.Packs))
}
