package kv

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	maxBatch = 2048
	// Mapping far more than the file holds lets it grow without stopping readers.
	mapSize = 64 << 30
)

// BoltOptions are for tests.
type BoltOptions struct {
	// Failpoint runs at "commit" and "commit done", around each durable step. Its error goes to
	// the batch's callers. It stands in for the disk, so nothing is synced.
	Failpoint func(step string) error
}

// Bolt is a Store in one bbolt file. Updates that arrive during a sync share the next one.
type Bolt struct {
	db      *bbolt.DB
	opts    BoltOptions
	updates chan *update
	closing chan struct{}
	stopped chan struct{}
	once    sync.Once

	// bbolt shows a commit to readers just before its last sync. A reader whose transaction is
	// newer than durable therefore waits for committing.
	durable    atomic.Int64
	committing sync.RWMutex
	broken     atomic.Pointer[error] // set for good when a commit's outcome is unknown
}

type update struct {
	fn   func(Writer) error
	err  error
	done chan struct{}
}

// OpenBolt opens or creates the store at path.
func OpenBolt(path string, opts BoltOptions) (*Bolt, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout:         time.Millisecond,
		InitialMmapSize: mapSize,
		NoFreelistSync:  true,
		FreelistType:    bbolt.FreelistMapType,
		NoSync:          opts.Failpoint != nil,
		NoGrowSync:      opts.Failpoint != nil,
		NoStatistics:    true,
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = ErrLocked
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	b := &Bolt{
		db: db, opts: opts,
		updates: make(chan *update), closing: make(chan struct{}), stopped: make(chan struct{}),
	}
	// A killed process may have left its last commit, or the file's name, in the page cache only.
	if opts.Failpoint == nil {
		if err := errors.Join(db.Sync(), SyncFolder(filepath.Dir(path))); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	b.durable.Store(b.visible())
	go b.commitLoop()
	return b, nil
}

// SyncFolder makes the names in a folder durable.
func SyncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// visible returns the id of the newest commit that readers see.
func (b *Bolt) visible() (id int64) {
	_ = b.db.View(func(tx *bbolt.Tx) error {
		id = int64(tx.ID())
		return nil
	})
	return id
}

func (b *Bolt) view(fn func(*bbolt.Tx) error) error {
	err := b.db.View(func(tx *bbolt.Tx) error {
		if int64(tx.ID()) > b.durable.Load() {
			b.committing.RLock()
			broken := b.broken.Load()
			b.committing.RUnlock()
			if broken != nil {
				return *broken
			}
		}
		return fn(tx)
	})
	if errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return ErrClosed
	}
	return err
}

// View implements Store.
func (b *Bolt) View(fn func(Reader) error) error {
	return b.view(func(tx *bbolt.Tx) error { return fn(&boltTx{tx: tx}) })
}

// Snapshot implements Store.
func (b *Bolt) Snapshot(w io.Writer) error {
	return b.view(func(tx *bbolt.Tx) error {
		_, err := tx.WriteTo(w)
		return err
	})
}

// Update implements Store.
func (b *Bolt) Update(fn func(Writer) error) error {
	u := &update{fn: fn, done: make(chan struct{})}
	select {
	case b.updates <- u:
		<-u.done
		return u.err
	case <-b.closing:
		return ErrClosed
	}
}

// Close implements Store.
func (b *Bolt) Close() error {
	b.once.Do(func() { close(b.closing) })
	<-b.stopped
	return b.db.Close()
}

func (b *Bolt) commitLoop() {
	defer close(b.stopped)
	var batch []*update
	for {
		select {
		case u := <-b.updates:
			batch = b.gather(append(batch[:0], u))
		case <-b.closing:
			return
		}
		err := b.commit(batch)
		// A failed update waits too: its verdict may rest on a neighbour's change.
		for _, u := range batch {
			if err != nil {
				u.err = err
			}
			close(u.done)
		}
		clear(batch)
	}
}

// gather adds the updates that are already waiting.
func (b *Bolt) gather(batch []*update) []*update {
	runtime.Gosched() // callers released by the last batch may be about to join
	for len(batch) < maxBatch {
		select {
		case u := <-b.updates:
			batch = append(batch, u)
		default:
			return batch
		}
	}
	return batch
}

func (b *Bolt) commit(batch []*update) error {
	if broken := b.broken.Load(); broken != nil {
		return *broken
	}
	tx, err := b.db.Begin(true)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	w := &boltTx{tx: tx}
	for _, u := range batch {
		u.err = w.apply(u.fn)
	}
	if w.err != nil || !w.dirty {
		return w.err
	}
	if err := b.failpoint("commit"); err != nil {
		return err
	}
	if err := b.sync(tx); err != nil {
		return err
	}
	return b.failpoint("commit done")
}

func (b *Bolt) sync(tx *bbolt.Tx) error {
	b.committing.Lock()
	defer b.committing.Unlock()
	id := int64(tx.ID())
	err := tx.Commit()
	switch {
	case err == nil:
		b.durable.Store(id)
	case b.visible() == id:
		err = fmt.Errorf("the metadata disk failed during a commit; restart the mds: %w", err)
		b.broken.Store(&err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		err = fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

func (b *Bolt) failpoint(step string) error {
	if b.opts.Failpoint == nil {
		return nil
	}
	return b.opts.Failpoint(step)
}
