package tiers

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxKeptPacks = 1024
	// keepPack is how long a pack stays open, and so how long a deleted one can hold its space.
	keepPack = 250 * time.Millisecond
)

// keptPacks holds packs open between reads of their members. A pack never changes.
type keptPacks struct {
	files sync.Map // of *os.File, by id
	count atomic.Int32
}

// readPack fills p from a pack, or reports that it did not.
func (f *folder) readPack(ctx context.Context, id uint64, p []byte, offset int64) bool {
	root, err := f.enter(ctx)
	if err != nil {
		return false
	}
	file := root.keptPack(id)
	if file == nil {
		return false
	}
	_, err = file.ReadAt(p, offset)
	return err == nil
}

// keptPack returns nil, or a file that may be closed at any moment.
func (r *folderRoot) keptPack(id uint64) *os.File {
	k := &r.packs
	if file, ok := k.files.Load(id); ok {
		return file.(*os.File)
	}
	if k.count.Load() >= maxKeptPacks {
		return nil
	}
	file, err := r.openObject(id, os.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	if other, raced := k.files.LoadOrStore(id, file); raced {
		_ = file.Close()
		return other.(*os.File)
	}
	k.count.Add(1)
	time.AfterFunc(keepPack, func() { k.drop(id) })
	return file
}

func (k *keptPacks) drop(id uint64) {
	if file, ok := k.files.LoadAndDelete(id); ok {
		k.count.Add(-1)
		_ = file.(*os.File).Close()
	}
}

func (k *keptPacks) close() {
	for id := range k.files.Range {
		k.drop(id.(uint64))
	}
}
