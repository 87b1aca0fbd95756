package namespace

import (
	"fmt"
	"time"
)

// Type is a kind of file. The values are stored, and are those of NFS.
type Type uint8

// The kinds of file.
const (
	Regular     Type = 1
	Dir         Type = 2
	BlockDevice Type = 3
	CharDevice  Type = 4
	Symlink     Type = 5
	Socket      Type = 6
	FIFO        Type = 7
)

// Mode bits beyond the permissions.
const (
	modeSetuid    = 0o4000
	modeSetgid    = 0o2000
	modeSticky    = 0o1000
	modeGroupExec = 0o010
	modeAll       = 0o7777
)

// Inode is a file's record.
type Inode struct {
	ID       ID
	Type     Type
	Mode     uint32
	UID, GID uint32
	Links    uint32
	// Ctime rises with every change that a user can see, whatever the clock does.
	Atime, Ctime time.Time
	// Parent is the folder that holds the file's first name. A share's root has none.
	Parent ID
	Device uint64 // major<<32 | minor
	Target string // of a symlink
	// Verifier lets an exclusive create recognise its own file when it is sent again.
	Verifier uint64
	// Unscanned is set while an adopted folder has yet to get all its entries.
	Unscanned bool

	// Contents has the size and mtime of any file, and the copies of a regular one.
	Contents
	// Version rises each time a file is sealed with new bytes.
	Version uint64
	// Intent is set while the file is open: its one copy may be changing.
	Intent *Intent
	// Kept is the last safe version, held until this one is safe too.
	Kept *Contents
	// Writer is a volume on the host that last wrote the file, if it has one.
	Writer VolumeID
	// Readers has a volume on each host that has read this version, if an objective cares.
	Readers []VolumeID

	// Due is when the objectives must next be evaluated for the file, or for all that is in the
	// folder. Zero means that nothing is owed.
	Due time.Time
	// Walked is the cookie up to which a due folder's entries have been made due.
	Walked uint64
	// Alarm is when time alone changes which objectives apply. It is apart from Due, because a file
	// may wait for both, and nothing is owed before it.
	Alarm time.Time
	// Waiting is since when the file has failed an objective that has a schedule, and Behind one that
	// has a time limit. Deadline is when that runs out.
	Waiting, Behind, Deadline time.Time
	// AtRisk is since when the file has had bytes that are not Safe. Save keeps it.
	AtRisk time.Time
	// Used is roughly when the file was last read or written. No user sees it.
	Used time.Time

	cookie    uint64 // of the first name
	successor ID     // the file that was renamed over this one; held.go has other uses
	awaited   bool
}

// Change returns NFS's change attribute.
func (ino *Inode) Change() uint64 { return uint64(ino.Ctime.UnixNano()) }

// Touch records a change of attributes.
func (ino *Inode) Touch(now time.Time) {
	if !now.After(ino.Ctime) {
		now = ino.Ctime.Add(time.Nanosecond)
	}
	ino.Ctime = now
}

// Modify records a change of contents.
func (ino *Inode) Modify(now time.Time) {
	ino.Touch(now)
	ino.Mtime = ino.Ctime
}

// MakeDue asks for the objectives to be evaluated again, from the start if this is a folder.
func (ino *Inode) MakeDue(now time.Time) {
	if ino.Type == Regular || ino.Type == Dir {
		ino.Due, ino.Walked = now, 0
	}
}

// Inode reads a file. It returns ErrStale if there is none.
func (v *View) Inode(id ID) (*Inode, error) {
	ino := new(Inode)
	if err := v.load(id, ino); err != nil {
		return nil, err
	}
	return ino, nil
}

// load reads a file into an Inode that need not be on the heap.
func (v *View) load(id ID, ino *Inode) error {
	record := v.r.Get(tInodes, idKey(id))
	if record == nil || id.Share() != v.share {
		return ErrStale
	}
	if !ino.decode(id, record) {
		return fmt.Errorf("%w: inode %#x cannot be decoded", ErrCorrupt, id)
	}
	return nil
}

// Files lists up to limit files of any type, with ids above after.
func (v *View) Files(after ID, limit int) []ID { return v.ids(tInodes, after, limit) }
