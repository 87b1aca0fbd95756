package namespace

import (
	"errors"
	"fmt"
)

// NewMember is a regular file to create, whose bytes are in a new pack already.
type NewMember struct {
	Cred Cred
	Place
	Mode           uint32
	Writer         VolumeID
	Offset, Length int64
	Checksum       uint64

	// CreatePacked sets these. File stays nil if Create would have refused it.
	File   *Inode
	Change FolderChange
}

// CreatePacked takes a pack off the reservations, and creates its members as sealed files, up to
// room of them. Those that are refused are dead from the start. It fails if all are.
func (tx *Tx) CreatePacked(p Pack, members []*NewMember, room int64) error {
	if tx.unreserve(p.ID) != p.Volume {
		return fmt.Errorf("pack %#x is not reserved on volume %d", p.ID, p.Volume)
	}
	p.Written, p.Live = Tally{}, Tally{}
	for _, m := range members {
		p.Written = Tally{p.Written.Count + 1, p.Written.Bytes + m.Length}
	}
	defer tx.Batch()()
	var created int64
	for _, m := range members {
		m.File = nil
		dir, err := tx.vacancy(m.Cred, m.Dir, m.Name)
		if err != nil || created >= room {
			continue
		}
		ino, err := tx.newInode(m.Cred, dir, NewFile{Type: Regular, Changes: Changes{Mode: &m.Mode}, Writer: m.Writer})
		if err != nil {
			continue
		}
		if created++; created == 1 {
			p.Readership = ino.Readership()
			tx.w.Put(tPacks, idKey(ID(p.ID)), p.encode())
			tx.count(p.Volume, Usage{Slack: p.Size})
		}
		if err := tx.insertMember(p, m, dir, ino); err != nil {
			return err
		}
	}
	if created == 0 {
		return fmt.Errorf("no file names pack %#x", p.ID)
	}
	if created < p.Written.Count { // nothing records whose the dead bytes are
		p, _ = tx.Pack(p.ID)
		p.Mixed = true
		tx.w.Put(tPacks, idKey(ID(p.ID)), p.encode())
	}
	return nil
}

// insertMember leaves a file as a create, a write and a seal would. Its copy takes the file's own
// id, which no object has.
func (tx *Tx) insertMember(p Pack, m *NewMember, dir, ino *Inode) error {
	ino.Copies = []Copy{{Volume: p.Volume, Object: uint64(ino.ID), Extent: Extent{p.ID, m.Offset, m.Length}}}
	ino.Size, ino.Checksum, ino.Version, ino.Used = m.Length, m.Checksum, 1, tx.Now
	if m.Cred.WriteDropsPrivileges(ino) {
		ino.DropPrivileges()
	}
	ino.MakeDue(tx.Now)
	ino.noteRisk(tx.Now)
	before := dir.Change()
	tx.attach(dir, ino, m.Name, ino.ID.Serial())
	m.File, m.Change = ino, FolderChange{before, dir.Change()}
	return errors.Join(tx.insert(ino), tx.Save(dir))
}
