package namespace

import (
	"iter"
	"slices"
	"time"
)

// Contents is one version of a file's bytes. An empty one has no copies, unless it was lost
// before its size was known.
type Contents struct {
	Size  int64
	Mtime time.Time
	// Checksum is zero until a mover has computed it.
	Checksum uint64
	Copies   []Copy
	// Safe is the last verdict on whether the version would survive the loss of a host.
	Safe bool
}

// Copy is an object on a volume, a member of a pack there, or a file in an adopted source.
type Copy struct {
	Volume VolumeID
	Object uint64
	// Handle is the object's NFS file handle, on an export.
	Handle string
	// Owner is the object's uid and gid. Zero means that it is not known, as during a fence.
	Owner uint32
	// Damaged is set when the object was found missing, short or corrupt.
	Damaged bool
	// Lent is set once a direct client may have had a descriptor to write the object. That cannot be taken back.
	Lent bool
	Extent
	Origin Origin
}

// Intent records that a file's one copy may be written at any moment, without the mds seeing it.
type Intent struct {
	// Base is the version that was opened, with its other copies.
	Base Contents
	// Written is set once the copy is known to differ from Base.
	Written bool
	// Tainted is set when a stray write may still land on the copy. Writing, and sealing, must go
	// on in a fresh one.
	Tainted bool
	// Proxied is set before the mds itself changes the copy. If that mds is replaced while it may only be
	// frozen, such a call can still land.
	Proxied bool
	// Seen is the object's mtime, in Unix nanoseconds, when the file's attributes last caught up.
	Seen int64
	// Holder identifies the one client that has had a write layout. It is zero if none has, and
	// SeveralHolders if more have. A restart fences the file only if a holder fails to come back.
	Holder uint64
}

// SeveralHolders is the Holder of a file that more than one client has had a layout to write.
const SeveralHolders = 1

// Copy finds the copy that is held in an object.
func (c *Contents) Copy(object uint64) *Copy {
	for i := range c.Copies {
		if c.Copies[i].Object == object {
			return &c.Copies[i]
		}
	}
	return nil
}

// Drop forgets the copy that is held in an object.
func (c *Contents) Drop(object uint64) {
	c.Copies = slices.DeleteFunc(slices.Clone(c.Copies), func(c Copy) bool { return c.Object == object })
}

// Open records the intent to write one copy of a sealed file, or a fresh one if the file is empty.
// From here on only that copy is read.
func (ino *Inode) Open(writable Copy) {
	base := ino.retired()
	base.Drop(writable.Object)
	ino.Intent = &Intent{Base: base, Written: len(ino.Copies) == 0}
	ino.Copies, ino.Checksum, ino.Safe = []Copy{writable}, 0, false
}

// Overwrite starts an empty new version in a fresh object, and leaves the file open.
func (ino *Inode) Overwrite(fresh Copy) {
	switch {
	case ino.Intent == nil:
		ino.Intent = &Intent{Base: ino.retired()}
	case !ino.Intent.Written && !ino.Intent.Tainted:
		ino.Intent.Base.Copies = append(ino.Intent.Base.Copies, ino.Copies...)
	}
	ino.Intent = &Intent{Base: ino.Intent.Base, Written: true}
	ino.Copies, ino.Size, ino.Checksum, ino.Safe = []Copy{fresh}, 0, 0, false
}

// Seal fixes the open file's bytes as a version. If it was not written, that is the old version,
// and its other copies count again.
func (ino *Inode) Seal(now time.Time) {
	base := ino.Intent.Base
	if ino.Intent.Written {
		ino.Version++
		ino.Used = now // the client may have set any mtime
		ino.Readers, ino.Waiting = nil, time.Time{}
		ino.Kept = worthKeeping(&base, ino.Kept)
	} else {
		ino.Copies, ino.Checksum = append(ino.Copies, base.Copies...), base.Checksum
		ino.distrustLent()
	}
	// A damaged copy stays, to show that the file is lost rather than empty.
	if ino.Size == 0 && !ino.Copies[0].Damaged {
		ino.Copies, ino.Checksum = nil, 0
	}
	ino.Intent = nil
	ino.MakeDue(now)
}

// Recover makes the kept version of a sealed file the current one, and discards that.
func (ino *Inode) Recover(now time.Time) {
	ino.Contents, ino.Kept, ino.Safe = *ino.Kept, nil, false
	ino.distrustLent()
	ino.Version++
	ino.Touch(now)
	ino.MakeDue(now)
}

// distrustLent clears setuid and setgid if an older copy that someone may still write has come back.
func (ino *Inode) distrustLent() {
	if slices.ContainsFunc(ino.Copies, func(c Copy) bool { return c.Lent && !c.Damaged }) {
		ino.DropPrivileges()
	}
}

// retired returns a version as it is held once it is no longer current. The verdict on it lags
// behind its copies, so a good copy on a second volume counts as safety too.
func (c *Contents) retired() Contents {
	version := *c
	good := slices.DeleteFunc(slices.Clone(c.Copies), Copy.damaged)
	version.Safe = c.Safe || slices.ContainsFunc(good, func(other Copy) bool { return other.Volume != good[0].Volume })
	return version
}

func (c Copy) damaged() bool { return c.Damaged }

// worthKeeping chooses between two old versions, either of which may be nil: the newer, unless
// only the older was safe.
func worthKeeping(newer, older *Contents) *Contents {
	usable := newer != nil && slices.ContainsFunc(newer.Copies, func(c Copy) bool { return !c.Damaged })
	if usable && (older == nil || newer.Safe || !older.Safe) {
		return newer
	}
	return older
}

// lastSafe returns the version that a file which replaces this one should keep.
func (ino *Inode) lastSafe() *Contents {
	if ino.Intent != nil {
		return worthKeeping(&ino.Intent.Base, ino.Kept)
	}
	return worthKeeping(new(ino.retired()), ino.Kept)
}

// awaitsSeal reports whether a file that was renamed over must be sealed to learn what it leaves to
// its successor: its one copy may still be the version that was opened.
func (ino *Inode) awaitsSeal() bool {
	return ino.successor != 0 && ino.Intent != nil && !ino.Intent.Written
}

// Versions yields the current contents, and then any older ones that the file still holds.
func (ino *Inode) Versions() iter.Seq[*Contents] {
	return func(yield func(*Contents) bool) {
		if !yield(&ino.Contents) || ino.Intent != nil && !yield(&ino.Intent.Base) {
			return
		}
		if ino.Kept != nil {
			yield(ino.Kept)
		}
	}
}

// SealedAt reports whether the file's bytes are fixed, and are those of a version.
func (ino *Inode) SealedAt(version uint64) bool { return ino.Intent == nil && ino.Version == version }

// MarkDamaged records that a copy of the current version is not to be relied on, and makes the file
// due. It reports whether that is news.
func (ino *Inode) MarkDamaged(object uint64, now time.Time) bool {
	c := ino.Copy(object)
	if c == nil || c.Damaged {
		return false
	}
	c.Damaged, ino.Safe = true, false // until it is evaluated
	ino.MakeDue(now)
	return true
}

// Taint has those of a share's open files that are at risk of a stray write go on in fresh objects.
func (ns *Namespace) Taint(share ShareID, atRisk func(*Intent) bool) error {
	return ns.Each(share, (*View).OpenFiles, func(ids []ID) error {
		return ns.Update(share, func(tx *Tx) error {
			for _, id := range ids {
				ino, err := tx.Inode(id)
				if err != nil || ino.Intent == nil || !atRisk(ino.Intent) {
					continue // a damaged record is for `mds check`, and must not stop a takeover
				}
				ino.Intent.Tainted = true
				if err := tx.Save(ino); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
