package policies

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies/internal/sets"
)

// maxVictims bounds the memory of one search.
const maxVictims = 1 << 18

// victim is a copy that can make room.
type victim struct {
	file   namespace.ID
	volume namespace.VolumeID
	size   int64
	used   time.Time
	// demote allows a copy on a slower tier to be made in its place.
	demote bool
}

// search finds the least recently used copies that can leave a room. It reads all the room's files,
// which costs less than an index that every read would have to update on every volume.
type search struct {
	e     *Engine
	set   *objectives.Set
	room  room
	bytes int64
	skip  func(namespace.ID, namespace.VolumeID) bool

	found []victim
	total int64 // of found
	// seen is the bytes of all the victims that were considered.
	seen int64
	// cutoff is the last use of the newest victim, once there are enough.
	cutoff time.Time
}

func (e *Engine) newSearch(set *objectives.Set, r room, bytes int64) *search {
	return &search{e: e, set: set, room: r, bytes: bytes, skip: func(namespace.ID, namespace.VolumeID) bool { return false }}
}

func (s *search) run(ctx context.Context) ([]victim, error) {
	for _, m := range s.e.opts.Volumes.All() {
		for _, share := range s.e.shares {
			volume := namespace.VolumeID(m.ID)
			if volume == s.room.volume || share.ID == s.room.share && m.Spec.Tier == s.room.tier && !m.Health().Adopted {
				if err := s.scan(ctx, share.ID, volume); err != nil {
					return nil, err
				}
			}
		}
	}
	s.trim()
	return s.found, nil
}

func (s *search) scan(ctx context.Context, share namespace.ShareID, volume namespace.VolumeID) error {
	for after, more := namespace.ID(0), true; more; {
		err := s.e.ns.View(share, func(v *namespace.View) error {
			ids := v.FilesOn(volume, after, page)
			for _, after = range ids {
				s.consider(v, after, volume)
			}
			more = len(ids) == page
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *search) consider(v *namespace.View, id namespace.ID, volume namespace.VolumeID) {
	ino, err := v.Inode(id)
	if err != nil || ino.Intent != nil || s.total >= s.bytes && !s.cutoff.IsZero() && !lastUse(ino).Before(s.cutoff) || s.skip(id, volume) {
		return
	}
	paths, _ := v.Paths(ino) // the loop reports a damaged record
	if len(paths) == 0 {
		return
	}
	paths = s.e.fullPaths(id.Share(), paths)
	ranks := sets.Stored{View: v}
	applying, _ := s.set.Applying(facts(v, ino, paths, ranks.Of), time.Now())
	// With no objective nothing moves, and a quota is the share's own to keep.
	demote := s.room.volume != 0 && len(s.set.Match(paths...)) > 0
	file := s.e.describe(ino)
	// Each of a file's copies may be needless, and yet not all of them.
	file.Copies = slices.DeleteFunc(file.Copies, func(other uint32) bool { return s.skip(id, namespace.VolumeID(other)) })
	if ranks.Missing || !s.e.volumes.current.Load().cluster.Evict(file, applying, uint32(volume), demote).Possible() {
		return
	}
	s.seen += ino.Size
	s.found, s.total = append(s.found, victim{id, volume, ino.Size, lastUse(ino), demote}), s.total+ino.Size
	if s.total/2 > s.bytes && len(s.found)%page == 0 || len(s.found) == 2*maxVictims {
		s.trim()
	}
}

// trim keeps the oldest victims that are enough.
func (s *search) trim() {
	slices.SortFunc(s.found, func(a, b victim) int { return cmp.Or(a.used.Compare(b.used), cmp.Compare(a.file, b.file)) })
	s.total = 0
	for i, v := range s.found {
		if s.total += v.size; s.total >= s.bytes || i+1 == maxVictims {
			s.found, s.cutoff = s.found[:i+1], v.used
			return
		}
	}
}
