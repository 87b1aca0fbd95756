package data

import (
	"container/list"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/nfs/internal/later"
)

const (
	blockSize   = 2 << 20
	blocksAhead = 4
	cacheBlocks = 128
	blockWait   = 3 * time.Second
)

// readAhead caches blocks of S3 objects, which never change, and fetches ahead of a sequential
// reader. Clients read in pieces that are far too small for S3's latency.
type readAhead struct {
	mu     sync.Mutex
	blocks map[blockKey]*list.Element
	recent list.List // of *block, most recently used first
	// touched has the last member that was read in a block of a pack.
	touched map[blockKey]uint64
}

type blockKey struct {
	object uint64
	index  int64
}

type block struct {
	key   blockKey
	ready chan struct{}
	data  []byte
	err   error
}

type fetchFunc func(p []byte, offset int64) (int, error)

func newReadAhead() *readAhead {
	return &readAhead{blocks: make(map[blockKey]*list.Element), touched: make(map[blockKey]uint64)}
}

// read fills p from an object of some size. It comes up short only if the object does.
func (r *readAhead) read(object uint64, size int64, fetch fetchFunc, p []byte, offset int64) (int, error) {
	n := 0
	for n < len(p) {
		at := offset + int64(n)
		b := r.get(blockKey{object, at / blockSize}, size, fetch)
		select {
		case <-b.ready:
		case <-time.After(blockWait): // the fetch goes on, without a slot of the client's
			return n, &later.Error{Why: "S3 is slow", Ready: b.ready}
		}
		if b.err != nil {
			return n, b.err
		}
		if int(at%blockSize) >= len(b.data) {
			break
		}
		n += copy(p[n:], b.data[at%blockSize:])
	}
	return n, nil
}

// inDemand reports whether a member's block of a pack is worth having whole: it or the one before is
// here, or another member in it has just been read. A shuffled reader fetches only what it asks for.
func (r *readAhead) inDemand(key blockKey, member uint64) bool {
	const remembered = 64
	r.mu.Lock()
	defer r.mu.Unlock()
	if other := r.touched[key]; other != 0 && other != member || r.blocks[key] != nil || r.blocks[blockKey{key.object, key.index - 1}] != nil {
		return true
	}
	if len(r.touched) == remembered {
		clear(r.touched)
	}
	r.touched[key] = member
	return false
}

func (r *readAhead) get(key blockKey, size int64, fetch fetchFunc) *block {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, sequential := r.blocks[blockKey{key.object, key.index - 1}]; sequential {
		for i := key.index + 1; i <= key.index+blocksAhead && i*blockSize < size; i++ {
			r.load(blockKey{key.object, i}, size, fetch)
		}
	}
	return r.load(key, size, fetch)
}

func (r *readAhead) load(key blockKey, size int64, fetch fetchFunc) *block {
	if e := r.blocks[key]; e != nil {
		r.recent.MoveToFront(e)
		return e.Value.(*block)
	}
	b := &block{key: key, ready: make(chan struct{})}
	e := r.recent.PushFront(b)
	if r.blocks[key] = e; r.recent.Len() > cacheBlocks {
		r.evict(r.recent.Back())
	}
	go func() {
		defer close(b.ready)
		data := make([]byte, min(blockSize, size-key.index*blockSize))
		n, err := fetch(data, key.index*blockSize)
		if b.data, b.err = data[:n], err; err != nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.evict(e)
		}
	}()
	return b
}

func (r *readAhead) evict(e *list.Element) {
	if key := e.Value.(*block).key; r.blocks[key] == e {
		delete(r.blocks, key)
		r.recent.Remove(e)
	}
}
