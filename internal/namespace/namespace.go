package namespace

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/kv"
)

// Errors that operations return. Each door maps them to its own protocol's.
var (
	ErrNotFound    = errors.New("no such file or folder")
	ErrStale       = errors.New("the file no longer exists")
	ErrExists      = errors.New("the name is taken")
	ErrNotDir      = errors.New("not a folder")
	ErrIsDir       = errors.New("is a folder")
	ErrNotEmpty    = errors.New("the folder is not empty")
	ErrAccess      = errors.New("permission denied")
	ErrNotOwner    = errors.New("operation not permitted")
	ErrInvalid     = errors.New("invalid argument")
	ErrBadName     = errors.New("not a valid name")
	ErrNameTooLong = errors.New("name too long")
	ErrCrossShare  = errors.New("not in the same share")
	ErrNoXattr     = errors.New("no such extended attribute")
	ErrXattrTooBig = errors.New("extended attributes too large")
	ErrCorrupt     = errors.New("damaged metadata")
)

// ShareID numbers a share. Zero is no share.
type ShareID uint16

// VolumeID numbers a volume. Zero is no volume.
type VolumeID uint32

// ID names a file for as long as it exists, and is never reused. Its top bits are its share.
type ID uint64

const (
	serialBits = 52
	maxShare   = 1<<(63-serialBits) - 1
	rootSerial = 1
	// Serial numbers also serve as folder cookies, where NFS reserves the lowest.
	firstSerial = 16
)

// Share returns the share that holds the file.
func (id ID) Share() ShareID { return ShareID(id >> serialBits) }

// Serial returns the file's inode number within its share.
func (id ID) Serial() uint64 { return uint64(id) & (1<<serialBits - 1) }

// Root returns the share's top folder.
func (s ShareID) Root() ID { return s.id(rootSerial) }

func (s ShareID) id(serial uint64) ID { return ID(uint64(s)<<serialBits | serial) }

// Namespace is all the shares of one cluster, or of one of its groups.
type Namespace struct {
	store   kv.Store
	now     func() time.Time
	cluster string
	group   string
	boot    uint32
	due     chan struct{}
	scanner atomic.Pointer[Scanner]
}

// Open reads the namespace in store, creating it if the store is empty.
func Open(store kv.Store, now func() time.Time) (*Namespace, error) {
	ns := &Namespace{store: store, now: now, due: make(chan struct{}, 1)}
	err := store.Update(func(w kv.Writer) error {
		if isNew, err := kv.Stamp(w); err != nil {
			return err
		} else if isNew {
			w.Put(tCluster, keyClusterID, []byte(rand.Text()))
		}
		ns.cluster, ns.group = string(w.Get(tCluster, keyClusterID)), readGroup(w)
		// The clock keeps boot numbers rising across a restore as well.
		ns.boot = max(uint32(uvarint(w.Get(tCluster, keyBoot)))+1, uint32(now().Unix()))
		w.Put(tCluster, keyBoot, binary.AppendUvarint(nil, uint64(ns.boot)))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return ns, nil
}

// Cluster returns the id that this namespace's volumes carry in their markers.
func (ns *Namespace) Cluster() string { return ns.cluster }

// Boot returns a number that is higher each time the namespace is opened.
func (ns *Namespace) Boot() uint32 { return ns.boot }

// DueChanged signals, to one listener, that a file has become due for evaluation.
func (ns *Namespace) DueChanged() <-chan struct{} { return ns.due }

// Snapshot writes a consistent copy of all the metadata.
func (ns *Namespace) Snapshot(w io.Writer) error { return ns.store.Snapshot(w) }

// View is a consistent, read-only look at one share. Keep it short: it pins old pages.
type View struct {
	r     kv.Reader
	share ShareID
}

// Tx is an atomic change to one share.
type Tx struct {
	View
	// Now is the time of the change.
	Now time.Time

	w       kv.Writer
	madeDue bool
	// moving holds the objects that pass from a file to its heir, while erase runs.
	moving map[uint64]bool
	// inUse is for the held files that have had other names too.
	inUse InUse
	// sparing is set by Spare.
	sparing bool
}

// View runs fn on the share as it is now.
func (ns *Namespace) View(share ShareID, fn func(*View) error) error {
	return ns.store.View(func(r kv.Reader) error { return fn(&View{r: r, share: share}) })
}

// Update runs fn and makes its changes durable, or none of them if it fails. Every other update
// waits for fn, so it must not block.
func (ns *Namespace) Update(share ShareID, fn func(*Tx) error) error {
	var tx Tx
	err := ns.store.Update(func(w kv.Writer) error {
		tx = Tx{View: View{r: w, share: share}, Now: ns.now().Round(0), w: w}
		return fn(&tx)
	})
	if err == nil && tx.madeDue {
		select {
		case ns.due <- struct{}{}:
		default:
		}
	}
	return err
}

// Inode reads one file.
func (ns *Namespace) Inode(id ID) (ino *Inode, err error) {
	err = ns.View(id.Share(), func(v *View) error {
		ino, err = v.Inode(id)
		return err
	})
	return ino, err
}

// Change reads a file, lets fn change it and saves it, in one transaction.
func (ns *Namespace) Change(id ID, fn func(*Tx, *Inode) error) (ino *Inode, err error) {
	err = ns.Update(id.Share(), func(tx *Tx) error {
		if ino, err = tx.Inode(id); err != nil {
			return err
		}
		if err := fn(tx, ino); err != nil {
			return err
		}
		return tx.Save(ino)
	})
	if err != nil {
		return nil, err
	}
	return ino, nil
}

// serials takes n unused numbers, for files, cookies or objects, and returns the first.
func (tx *Tx) serials(n int) uint64 {
	key := shareKey(tx.share)
	first := max(uvarint(tx.r.Get(tSerials, key)), firstSerial)
	tx.w.Put(tSerials, key, binary.AppendUvarint(nil, first+uint64(n)))
	return first
}

// ChangeVersion is Change for a verdict that was reached outside a transaction. It does nothing, and
// returns false, unless the file is still sealed at the version that was judged.
func (ns *Namespace) ChangeVersion(id ID, version uint64, fn func(*Tx, *Inode)) (bool, error) {
	_, err := ns.Change(id, func(tx *Tx, ino *Inode) error {
		if !ino.SealedAt(version) {
			return ErrStale
		}
		fn(tx, ino)
		return nil
	})
	if errors.Is(err, ErrStale) {
		return false, nil
	}
	return err == nil, err
}

// Barrier returns a time such that every change made before it is durable, and in all later views.
func (ns *Namespace) Barrier() (at time.Time, err error) {
	err = ns.Update(0, func(tx *Tx) error {
		at = tx.Now
		return nil
	})
	return at, err
}
