package data

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// A batch takes no more files than this, nor any once it has this many bytes.
const (
	batchFiles = 256
	batchBytes = 4 << 20
)

// Whole is a new file that comes with all its bytes.
type Whole struct {
	namespace.Place
	// Share is the share's name, for the path in the pack.
	Share string
	Mode  uint32
	Bytes []byte
}

// batch is the new files that share a pack, its sync and one transaction. The first caller does the work.
type batch struct {
	headers []tiers.PackFile
	bytes   [][]byte
	members []*namespace.NewMember
	size    int64

	done chan struct{}
	err  error
}

// batcher gathers the batches of one share on one volume.
type batcher struct {
	storing chan struct{} // full while a pack is written, so that the next one fills meanwhile
	mu      sync.Mutex    // guards open, and its contents
	open    *batch
}

type batcherKey struct {
	share  namespace.ShareID
	volume namespace.VolumeID
}

// CreateWhole makes a sealed file, durably, in a pack with the others that arrive meanwhile. It
// returns nil if it has not, for any reason: Create and Write then do the work, or say why not.
func (m *Manager) CreateWhole(who Actor, w Whole) (*namespace.Inode, namespace.FolderChange) {
	v, header := m.placeWhole(who, w)
	if v == nil {
		return nil, namespace.FolderChange{}
	}
	key := batcherKey{w.Dir.Share(), v.id}
	found, ok := m.batchers.Load(key)
	if !ok {
		found, _ = m.batchers.LoadOrStore(key, &batcher{storing: make(chan struct{}, 1)})
	}
	q := found.(*batcher)
	member := &namespace.NewMember{Cred: who.Cred, Place: w.Place, Mode: w.Mode, Writer: m.homeID(who.Host), Length: header.Size}
	b, leads := q.join(member, header, w.Bytes, m.allowance(w.Dir, v.id))
	if b == nil {
		return nil, namespace.FolderChange{}
	}
	if leads {
		m.lead(key.share, v, q, b)
	}
	if <-b.done; b.err != nil || member.File == nil {
		return nil, namespace.FolderChange{}
	}
	m.countWritten(who, header.Size)
	return member.File, member.Change
}

// SealedVerifier is the verifier for the bytes of a packed file.
func (m *Manager) SealedVerifier() Verifier { return m.verifier(0, 0) }

// placeWhole returns nil unless the file may be created, and belongs on a folder. On an export it
// stays loose, so that layouts can name it.
func (m *Manager) placeWhole(who Actor, w Whole) (*volume, tiers.PackFile) {
	p, dir, err := m.placementAt(w.Place, who.Host)
	if err != nil || len(p.paths) != 1 || !who.Cred.May(dir, namespace.Write) {
		return nil, tiers.PackFile{}
	}
	v, err := m.place(p)
	if err != nil || v.direct != nil || !v.Health().Up || v.Health().Closed() {
		return nil, tiers.PackFile{}
	}
	return v, tiers.PackFile{
		Path: w.Share + p.paths[0], Size: int64(len(w.Bytes)), Mode: w.Mode, UID: who.Cred.UID, GID: who.Cred.GroupIn(dir), Mtime: time.Now(),
	}
}

// join adds a file to the open batch, and reports whether it is the first. It returns nil if the
// batch would then hold more bytes than are allowed.
func (q *batcher) join(member *namespace.NewMember, header tiers.PackFile, p []byte, allowed int64) (b *batch, first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if b = q.open; b == nil || len(b.members) == batchFiles || b.size >= batchBytes {
		b = &batch{done: make(chan struct{})}
	}
	if b.size+header.Size > allowed {
		return nil, false
	}
	b.members, b.headers, b.bytes = append(b.members, member), append(b.headers, header), append(b.bytes, p)
	q.open, b.size = b, b.size+header.Size
	return b, len(b.members) == 1
}

// shut lets no more files join a batch.
func (q *batcher) shut(b *batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open == b {
		q.open = nil
	}
}

// lead stores a batch, and releases its callers even after a panic.
func (m *Manager) lead(share namespace.ShareID, v *volume, q *batcher, b *batch) {
	defer close(b.done)
	defer q.shut(b)
	b.err = errors.New("the batch was not stored")
	b.err = m.storeBatch(share, v, q, b)
}

// storeBatch reserves a pack, stores it and names it. A crash before the last step leaves only a
// reserved object. Files join until the pack's turn comes, so nothing waits for a timer.
func (m *Manager) storeBatch(share namespace.ShareID, v *volume, q *batcher, b *batch) error {
	objects, err := m.reserve(share, v, 1)
	if err != nil {
		return err
	}
	pack := namespace.Pack{ID: objects[0], Volume: v.id}
	if pack.Size, err = m.putBatch(v, pack.ID, q, b); err == nil {
		err = m.ns.Update(share, func(tx *namespace.Tx) error {
			room := int64(math.MaxInt64)
			if limit := m.opts.MaxFiles[share]; limit > 0 {
				room = limit - tx.Usage(0).Files
			}
			return tx.CreatePacked(pack, b.members, room)
		})
	}
	if err != nil {
		m.abandon(share, 0, pack.ID) // a call to a folder cannot land late
	}
	return err
}

// putBatch waits for its turn only while the volume is up, since the pack before may be stuck on the disk.
func (m *Manager) putBatch(v *volume, id uint64, q *batcher, b *batch) (size int64, err error) {
	select {
	case q.storing <- struct{}{}:
		defer func() { <-q.storing }()
	case <-m.lifetime(v).Done():
		return 0, tiers.ErrUnreachable
	}
	q.shut(b)
	var packed []tiers.Packed
	err = m.call(v, func(ctx context.Context) error {
		size, packed, err = tiers.PutPack(ctx, v.Volume, id, b.headers, b.bytes)
		return err
	})
	for i, at := range packed {
		b.members[i].Offset, b.members[i].Checksum = at.Offset, uint64(at.Checksum)
	}
	return size, err
}
