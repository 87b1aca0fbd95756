package policies

import (
	"cmp"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
)

// move is one copy to make, or the job that makes a pack of several. The queue's lock guards the
// second group of fields.
type move struct {
	file    namespace.ID
	version uint64
	size    int64
	path    string
	sources []namespace.VolumeID
	target  namespace.VolumeID
	rank    rank
	queued  time.Time
	packed  bool
	// replaces is the copy on the target, if any, that is both the source and what this one is to replace.
	replaces uint64
	// members and readership are settled before the job is leased. Only a pack has members, and
	// only they are in lanes and byFile.
	members    []*move
	readership namespace.Readership

	mover   string // empty while it waits
	source  namespace.Copy
	object  uint64 // zero until the target is reserved
	summed  bool   // the mover was told the checksum
	expires time.Time
	done    int64
	ending  chan struct{} // set while the job is being committed or abandoned; closed after
}

// isPack reports whether the move is the job for a pack.
func (m *move) isPack() bool { return m.members != nil }

// copies returns the moves that a job stands for.
func (m *move) copies() []*move {
	if m.isPack() {
		return m.members
	}
	return []*move{m}
}

// current returns a move's file and source, or no source if the copy is no longer wanted.
func (m *move) current(v *namespace.View) (*namespace.Inode, *namespace.Copy) {
	ino, err := v.Inode(m.file)
	if err != nil || !m.wanted(ino) {
		return nil, nil
	}
	return ino, cmp.Or(ino.Copy(m.replaces), goodCopy(ino, m.source.Volume))
}

// wanted reports whether the file could take the job's copy.
func (m *move) wanted(ino *namespace.Inode) bool {
	if !ino.SealedAt(m.version) || ino.Size != m.size || ino.Links == 0 {
		return false
	}
	if m.replaces == 0 {
		return goodCopy(ino, m.target) == nil
	}
	old := ino.Copy(m.replaces)
	return old != nil && !old.Damaged && !twinned(ino, *old)
}

// stillWanted reports whether any file may yet take a copy from a job.
func (e *Engine) stillWanted(m *move) bool {
	return slices.ContainsFunc(m.copies(), func(m *move) bool {
		ino, err := e.ns.Inode(m.file)
		return err == nil && m.wanted(ino)
	})
}

func goodCopy(ino *namespace.Inode, volume namespace.VolumeID) *namespace.Copy {
	for i, c := range ino.Copies {
		if c.Volume == volume && !c.Damaged {
			return &ino.Copies[i]
		}
	}
	return nil
}
