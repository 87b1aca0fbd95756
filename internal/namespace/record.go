package namespace

import (
	"encoding/binary"
	"time"
)

// An inode's record is a word of these flags, the fields that every file has, and then the fields
// that the flags announce. Numbers are varints. A reader refuses flags that it does not know, so
// a later format can add fields without rewriting old records.
const (
	hasMtime       = 1 << 0 // otherwise it equals ctime
	hasAtime       = 1 << 1 // otherwise it equals mtime
	hasCookie      = 1 << 2 // otherwise it is the file's serial number
	isSafe         = 1 << 3
	hasCopies      = 1 << 4
	hasDue         = 1 << 5
	hasIntent      = 1 << 6
	hasKept        = 1 << 7
	hasDevice      = 1 << 8
	hasTarget      = 1 << 9
	hasVerifier    = 1 << 10
	hasSuccessor   = 1 << 11
	hasUpkeepTimes = 1 << 12
	hasReaders     = 1 << 13
	isAwaited      = 1 << 14
	isUnscanned    = 1 << 15

	knownFlags = 1<<16 - 1
)

// A copy is at most one of these kinds.
const (
	isPacked  = 2
	isLent    = 4
	isAdopted = 6
	copyKinds = 6
)

type encoder []byte

func (e *encoder) uint(v uint64)  { *e = binary.AppendUvarint(*e, v) }
func (e *encoder) int(v int64)    { *e = binary.AppendVarint(*e, v) }
func (e *encoder) fixed(v uint64) { *e = binary.BigEndian.AppendUint64(*e, v) }

func (e *encoder) string(s string) {
	e.uint(uint64(len(s)))
	*e = append(*e, s...)
}

func (e *encoder) time(t time.Time) {
	e.int(t.Unix())
	e.uint(uint64(t.Nanosecond()))
}

func (e *encoder) copies(c *Contents) {
	e.fixed(c.Checksum)
	e.uint(uint64(len(c.Copies)))
	for _, c := range c.Copies {
		e.uint(uint64(c.Volume)<<3 | flag(c.Lent && !c.Packed(), isLent) | flag(c.Packed(), isPacked) | flag(c.Adopted(), isAdopted) | flag(c.Damaged, 1))
		e.uint(ID(c.Object).Serial())
		if c.Packed() { // its length is the version's size
			e.uint(c.Object - c.Pack)
			e.uint(uint64(c.Offset))
		} else {
			e.uint(uint64(c.Owner))
			e.string(c.Handle)
		}
		if c.Adopted() {
			e.origin(c.Origin)
		}
	}
}

func (e *encoder) contents(c *Contents) {
	e.uint(uint64(c.Size)<<1 | flag(c.Safe, 1))
	e.time(c.Mtime)
	e.copies(c)
}

func flag(on bool, bit uint64) uint64 {
	if on {
		return bit
	}
	return 0
}

func (ino *Inode) flags() uint64 {
	return flag(!ino.Mtime.Equal(ino.Ctime), hasMtime) | flag(!ino.Atime.Equal(ino.Mtime), hasAtime) |
		flag(ino.cookie != ino.ID.Serial(), hasCookie) | flag(ino.Safe, isSafe) |
		flag(ino.Type == Regular, hasCopies) | flag(!ino.Due.IsZero(), hasDue) |
		flag(ino.Intent != nil, hasIntent) | flag(ino.Kept != nil, hasKept) |
		flag(ino.Device != 0, hasDevice) | flag(ino.Target != "", hasTarget) |
		flag(ino.Verifier != 0, hasVerifier) | flag(ino.successor != 0, hasSuccessor) |
		flag(ino.upkeepMask() != 0, hasUpkeepTimes) | flag(len(ino.Readers) > 0, hasReaders) | flag(ino.awaited, isAwaited) |
		flag(ino.Unscanned, isUnscanned)
}

// upkeepMask has a bit for each of the upkeep times that is set.
func (ino *Inode) upkeepMask() (mask uint64) {
	for i, t := range ino.upkeepTimes() {
		mask |= flag(!t.IsZero(), 1<<i)
	}
	return mask
}

func (e *encoder) upkeepTimes(ino *Inode) {
	e.uint(ino.upkeepMask())
	for _, t := range ino.upkeepTimes() {
		if !t.IsZero() {
			e.int(t.UnixMilli())
		}
	}
}

func (ino *Inode) encode() []byte {
	e := make(encoder, 0, 128)
	flags := ino.flags()
	e.uint(flags)
	e.uint(uint64(ino.Type)<<12 | uint64(ino.Mode))
	e.uint(uint64(ino.UID))
	e.uint(uint64(ino.GID))
	e.uint(uint64(ino.Links))
	e.uint(uint64(ino.Size))
	e.uint(ino.Parent.Serial())
	e.fixed(ino.Change())
	if flags&hasMtime != 0 {
		e.time(ino.Mtime)
	}
	if flags&hasAtime != 0 {
		e.time(ino.Atime)
	}
	if flags&hasCookie != 0 {
		e.uint(ino.cookie)
	}
	if flags&hasCopies != 0 {
		e.uint(ino.Version)
		e.uint(uint64(ino.Writer))
		e.copies(&ino.Contents)
	}
	if flags&hasDue != 0 {
		e.int(ino.Due.UnixMilli())
		e.uint(ino.Walked)
	}
	if flags&hasIntent != 0 {
		e.uint(flag(ino.Intent.Written, 1) | flag(ino.Intent.Tainted, 2) | flag(ino.Intent.Proxied, 4))
		e.int(ino.Intent.Seen)
		e.uint(ino.Intent.Holder)
		e.contents(&ino.Intent.Base)
	}
	if flags&hasKept != 0 {
		e.contents(ino.Kept)
	}
	if flags&hasDevice != 0 {
		e.uint(ino.Device)
	}
	if flags&hasTarget != 0 {
		e.string(ino.Target)
	}
	if flags&hasVerifier != 0 {
		e.fixed(ino.Verifier)
	}
	if flags&hasSuccessor != 0 {
		e.uint(ino.successor.Serial())
	}
	if flags&hasUpkeepTimes != 0 {
		e.upkeepTimes(ino)
	}
	if flags&hasReaders != 0 {
		e.uint(uint64(len(ino.Readers)))
		for _, reader := range ino.Readers {
			e.uint(uint64(reader))
		}
	}
	return e
}

// decoder reads a record of one share. After a fault it returns zeros.
type decoder struct {
	buf   []byte
	share ShareID
	bad   bool
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.buf)) {
		d.buf, d.bad = nil, true
		return nil
	}
	b := d.buf[:n]
	d.buf = d.buf[n:]
	return b
}

func (d *decoder) uint() uint64 {
	if len(d.buf) > 0 && d.buf[0] < 0x80 { // as most are
		v := d.buf[0]
		d.buf = d.buf[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(d.buf)
	if n <= 0 {
		d.buf, d.bad = nil, true
		return 0
	}
	d.buf = d.buf[n:]
	return v
}

func (d *decoder) int() int64 {
	v := d.uint()
	return int64(v>>1) ^ -int64(v&1)
}

func (d *decoder) fixed() uint64 {
	if b := d.take(8); b != nil {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

func (d *decoder) string() string  { return string(d.take(d.uint())) }
func (d *decoder) time() time.Time { return time.Unix(d.int(), int64(d.uint())) }

func (d *decoder) id() ID {
	if serial := d.uint(); serial != 0 {
		return d.share.id(serial)
	}
	return 0
}

func (d *decoder) copies(c *Contents) {
	c.Checksum = d.fixed()
	for n := d.uint(); n > 0 && !d.bad; n-- {
		volume := d.uint()
		next := Copy{Volume: VolumeID(volume >> 3), Damaged: volume&1 != 0, Lent: volume&copyKinds == isLent, Object: uint64(d.id())}
		if volume&copyKinds == isPacked {
			next.Extent = Extent{Pack: next.Object - d.uint(), Offset: int64(d.uint()), Length: c.Size}
		} else {
			next.Owner, next.Handle = uint32(d.uint()), d.string()
		}
		if volume&copyKinds == isAdopted {
			next.Origin = d.origin()
		}
		c.Copies = append(c.Copies, next)
	}
}

func (d *decoder) contents() Contents {
	size := d.uint()
	c := Contents{Size: int64(size >> 1), Safe: size&1 != 0, Mtime: d.time()}
	d.copies(&c)
	return c
}

func (d *decoder) upkeepTimes(ino *Inode) {
	mask := d.uint()
	for _, t := range ino.upkeepTimes() {
		if mask&1 != 0 {
			*t = time.UnixMilli(d.int())
		}
		mask >>= 1
	}
	d.bad = d.bad || mask != 0
}

func decodeInode(id ID, record []byte) (*Inode, bool) {
	ino := new(Inode)
	return ino, ino.decode(id, record)
}

func (ino *Inode) decode(id ID, record []byte) bool {
	d := decoder{buf: record, share: id.Share()}
	flags, mode := d.uint(), d.uint()
	*ino = Inode{
		ID: id, Type: Type(mode >> 12), Mode: uint32(mode & modeAll), Contents: Contents{Safe: flags&isSafe != 0},
		UID: uint32(d.uint()), GID: uint32(d.uint()), Links: uint32(d.uint()), cookie: id.Serial(), awaited: flags&isAwaited != 0,
		Unscanned: flags&isUnscanned != 0,
	}
	ino.Size, ino.Parent, ino.Ctime = int64(d.uint()), d.id(), time.Unix(0, int64(d.fixed()))
	if ino.Mtime = ino.Ctime; flags&hasMtime != 0 {
		ino.Mtime = d.time()
	}
	if ino.Atime = ino.Mtime; flags&hasAtime != 0 {
		ino.Atime = d.time()
	}
	if flags&hasCookie != 0 {
		ino.cookie = d.uint()
	}
	if flags&hasCopies != 0 {
		ino.Version, ino.Writer = d.uint(), VolumeID(d.uint())
		d.copies(&ino.Contents)
	}
	if flags&hasDue != 0 {
		ino.Due, ino.Walked = time.UnixMilli(d.int()), d.uint()
	}
	if flags&hasIntent != 0 {
		state := d.uint()
		ino.Intent = &Intent{Written: state&1 != 0, Tainted: state&2 != 0, Proxied: state&4 != 0, Seen: d.int(), Holder: d.uint()}
		ino.Intent.Base = d.contents()
	}
	if flags&hasKept != 0 {
		ino.Kept = new(d.contents())
	}
	if flags&hasDevice != 0 {
		ino.Device = d.uint()
	}
	if flags&hasTarget != 0 {
		ino.Target = d.string()
	}
	if flags&hasVerifier != 0 {
		ino.Verifier = d.fixed()
	}
	if flags&hasSuccessor != 0 {
		ino.successor = d.id()
	}
	if flags&hasUpkeepTimes != 0 {
		d.upkeepTimes(ino)
	}
	if flags&hasReaders != 0 {
		for n := d.uint(); n > 0 && !d.bad; n-- {
			ino.Readers = append(ino.Readers, VolumeID(d.uint()))
		}
	}
	return !d.bad && len(d.buf) == 0 && flags&^knownFlags == 0
}

func (e *encoder) optionalTime(t time.Time) {
	if t.IsZero() {
		e.int(0)
	} else {
		e.int(t.UnixMilli())
	}
}

func (d *decoder) optionalTime() time.Time {
	if ms := d.int(); ms != 0 {
		return time.UnixMilli(ms)
	}
	return time.Time{}
}
