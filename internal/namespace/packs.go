package namespace

import (
	"fmt"
	"slices"
)

// Extent is where a packed copy lies. It is zero for a copy that is an object of its own.
type Extent struct {
	Pack           uint64
	Offset, Length int64
}

// Packed reports whether the copy is a member of a pack. Its Object then only tells it from other
// copies: no volume has an object of that id, so nothing meant for one file can harm the pack.
func (c Copy) Packed() bool { return c.Pack != 0 }

// Stored returns the object on the volume that holds the copy's bytes.
func (c Copy) Stored() uint64 {
	if c.Packed() {
		return c.Pack
	}
	return c.Object
}

// Readership is what decides who may read a file, apart from its folders.
type Readership struct{ UID, GID, Mode uint32 }

// Readership returns the file's owner and mode.
func (ino *Inode) Readership() Readership { return Readership{ino.UID, ino.GID, ino.Mode} }

// Pack is an object that holds copies of many small files of one share, and never changes. It is
// reserved, then named for as long as any version of any file has a copy in it, and then garbage.
type Pack struct {
	ID     uint64
	Volume VolumeID
	Size   int64
	// Written counts all the members that it holds, and Live those that files still name.
	Written, Live Tally
	// Readership is that of every member, dead ones too, unless Mixed is set. A chmod or a chown of a
	// live member sets Mixed for good.
	Readership
	Mixed bool
}

// Tally counts members of a pack.
type Tally struct{ Count, Bytes int64 }

// weight allows for a header each, so that a pack of tiny files is judged by their number.
func (m Tally) weight() int64 { return m.Bytes + 512*m.Count }

// Decay is how much of a pack is dead. The values are stored.
type Decay uint8

// The stages of decay.
const (
	// dense is a pack that is not worth rewriting.
	dense Decay = 0
	// Thinned is one with an eighth or more dead.
	Thinned Decay = 1
	// MostlyDead is one with more than half dead.
	MostlyDead Decay = 2
)

func (p Pack) decay() Decay {
	switch live, all := p.Live.weight(), p.Written.weight(); {
	case p.Live.Count == 0:
		return dense
	case 2*live < all:
		return MostlyDead
	case 8*live <= 7*all:
		return Thinned
	}
	return dense
}

func decayPrefix(share ShareID, volume VolumeID, d Decay) key {
	return append(shareKey(share).volume(volume), byte(d))
}

func (p Pack) decayKey() key {
	return decayPrefix(ID(p.ID).Share(), p.Volume, p.decay()).uint64(p.ID)
}

func inPackKey(pack uint64, file ID) key { return idKey(ID(pack)).uint64(uint64(file)) }

func (p Pack) encode() []byte {
	e := make(encoder, 0, 32)
	e.uint(uint64(p.Volume)<<1 | flag(p.Mixed, 1))
	for _, n := range [...]int64{p.Size, p.Written.Count, p.Written.Bytes, p.Live.Count, p.Live.Bytes} {
		e.int(n)
	}
	for _, n := range [...]uint32{p.UID, p.GID, p.Mode} {
		e.uint(uint64(n))
	}
	return e
}

// Pack reads a pack's record, and reports whether the pack is named.
func (v *View) Pack(id uint64) (Pack, bool) {
	d := decoder{buf: v.r.Get(tPacks, idKey(ID(id)))}
	volume := d.uint()
	p := Pack{
		ID: id, Volume: VolumeID(volume >> 1), Mixed: volume&1 != 0, Size: d.int(),
		Written: Tally{d.int(), d.int()}, Live: Tally{d.int(), d.int()},
		Readership: Readership{uint32(d.uint()), uint32(d.uint()), uint32(d.uint())},
	}
	return p, !d.bad
}

// FilesIn lists the files that have a copy of any version in a pack.
func (v *View) FilesIn(pack uint64) (files []ID) {
	for k := range v.r.Scan(tInPack, idKey(ID(pack)), nil) {
		files = append(files, ID(uint64At(k, 8)))
	}
	return files
}

// Decayed lists up to limit packs on a volume that are Thinned, or MostlyDead, with ids above after.
func (v *View) Decayed(volume VolumeID, d Decay, after uint64, limit int) (packs []Pack) {
	for _, id := range v.idsUnder(tDecayed, decayPrefix(v.share, volume, d), ID(after), limit) {
		p, _ := v.Pack(uint64(id)) // Check reports one that is missing
		packs = append(packs, p)
	}
	return packs
}

// ReservePack reserves an object for a pack. The ids that follow it are for its members' copies.
func (tx *Tx) ReservePack(volume VolumeID, members int) uint64 {
	pack := tx.Reserve(volume, 1)[0]
	tx.serials(members)
	return pack
}

// NamePack takes a pack off the reservations, and saves the files that have been given a copy in it.
// Live is counted from those.
func (tx *Tx) NamePack(p Pack, files []*Inode) error {
	if tx.unreserve(p.ID) != p.Volume {
		return fmt.Errorf("pack %#x is not reserved on volume %d", p.ID, p.Volume)
	}
	p.Live = Tally{}
	tx.w.Put(tPacks, idKey(ID(p.ID)), p.encode())
	tx.count(p.Volume, Usage{Slack: p.Size})
	for _, ino := range files {
		if err := tx.Save(ino); err != nil {
			return err
		}
	}
	if p, _ = tx.Pack(p.ID); p.Live.Count == 0 {
		return fmt.Errorf("no file names pack %#x", p.ID)
	}
	return nil
}

// countMember adds a member to its pack, or with a negative sign takes it away. The last one to go
// makes the pack garbage. One that passes to another file is added before it is taken away.
func (tx *Tx) countMember(h holding, sign int64) error {
	was, found := tx.Pack(h.pack)
	if !found || was.Volume != h.volume {
		return fmt.Errorf("%w: pack %#x is not on record on volume %d", ErrCorrupt, h.pack, h.volume)
	}
	p := was
	p.Live = Tally{p.Live.Count + sign, p.Live.Bytes + sign*h.size}
	if p.decay() != was.decay() {
		tx.mark(tDecayed, was.decayKey(), was.decay() != dense, false)
		tx.mark(tDecayed, p.decayKey(), false, p.decay() != dense)
	}
	if p.Live.Count > 0 {
		tx.w.Put(tPacks, idKey(ID(p.ID)), p.encode())
		return nil
	}
	tx.w.Delete(tPacks, idKey(ID(p.ID)))
	tx.count(p.Volume, Usage{Slack: -p.Size})
	tx.discard(Garbage{Volume: p.Volume, Object: p.ID, Since: tx.Now, Size: p.Size}) // no layout names it
	return nil
}

func inPack(list []holding, pack uint64) bool {
	return slices.ContainsFunc(list, func(h holding) bool { return h.pack == pack })
}

// noteReadership marks the packs in which a file is unlike the other members.
func (tx *Tx) noteReadership(ino *Inode, objects []holding) {
	for _, h := range objects {
		if h.pack == 0 {
			continue
		}
		if p, found := tx.Pack(h.pack); found && !p.Mixed && p.Readership != ino.Readership() {
			p.Mixed = true
			tx.w.Put(tPacks, idKey(ID(p.ID)), p.encode())
		}
	}
}

// member checks a file's packed copy, given the file's copies before it.
func (c *checker) member(ino *Inode, h holding, earlier []holding) {
	p, found := c.Pack(h.pack)
	switch {
	case !found || p.Volume != h.volume:
		c.faultf("inode %#x has a copy in pack %#x, which is not on record on volume %d", ino.ID, h.pack, h.volume)
	case h.offset <= 0 || h.offset+h.size > p.Size:
		c.faultf("inode %#x has a copy that lies outside pack %#x", ino.ID, h.pack)
	case !p.Mixed && p.Readership != ino.Readership():
		c.faultf("inode %#x has another owner or mode than pack %#x claims for all", ino.ID, h.pack)
	}
	c.live[h.pack] = Tally{c.live[h.pack].Count + 1, c.live[h.pack].Bytes + h.size}
	if !inPack(earlier, h.pack) {
		c.indexed(tInPack, inPackKey(h.pack, ino.ID), ino.ID)
	}
}

func (c *checker) pack(id uint64) {
	p, _ := c.Pack(id)
	c.object(id, "the packs")
	c.usage[p.Volume] = c.usage[p.Volume].Plus(Usage{Slack: p.Size})
	if p.Live != c.live[id] || p.Live.Count == 0 {
		c.faultf("pack %#x counts %+v as live, and files name %+v", id, p.Live, c.live[id])
	}
	if p.decay() != dense {
		c.indexed(tDecayed, p.decayKey(), ID(id))
	}
}
