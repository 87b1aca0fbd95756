package kv

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const cacheSize = 256 << 20

// Row is a key and its value. As a change, it has no value if the key is deleted.
type Row struct {
	Table      Table
	Key, Value []byte
}

// Run is all the rows of a table from Low up to High, which is nil at the table's end.
type Run struct {
	Low, High []byte
	Rows      []Row
}

// Source is rows that are not in memory.
type Source interface {
	// Read returns a run that the key falls in, of about so many rows.
	Read(table Table, key []byte, rows int) (Run, error)
}

// Database is a log of commits and the rows that older commits have left, across a network. It has
// one user at a time. Its methods wait out what will pass, so any error is for good.
type Database interface {
	Source
	// Hold returns once it is certain that nobody else has written to the database.
	Hold() error
	// Log returns the commits since the last checkpoint, and the number of the last commit.
	Log() (commits [][]byte, last int64, err error)
	// Append makes a commit durable. Its number is one above the last.
	Append(number int64, commit []byte) error
	// Checkpoint makes changes to the rows and drops the commits up to a number, atomically.
	Checkpoint(number int64, changes iter.Seq[Row]) error
	// Pin returns the rows as they are now, until unpin is called. Its reads fail with its connection.
	Pin() (_ Source, unpin func(), _ error)
	// Close ends the calls that are under way.
	Close() error
}

// RemoteOptions configures a Remote. All but Dir are for tests.
type RemoteOptions struct {
	// Dir is a folder for temporary files.
	Dir string
	// Failpoint runs at "commit" and "commit done". Its error goes to the batch's callers.
	Failpoint func(step string) error
	// LogLimit is the size of the commits that start a checkpoint, and CacheSize that of the cache.
	LogLimit, CacheSize int
}

// Remote is a Store in a Database. It works as Bolt does: the updates that arrive during one commit
// share the next, which is one call, and their changes are read from memory until a checkpoint has
// written them to the rows. Other rows are read through a cache.
type Remote struct {
	db    Database
	opts  RemoteOptions
	state atomic.Pointer[state] // the newest that is durable; nil once closed

	queue
	stopped chan struct{}
	close   func() error

	// The rest is the commit loop's.
	writer     writer
	last       int64          // the number of the last commit
	logged     int            // the size of those in the active layer
	retired    []*cache       // that readers may have from before the last checkpoint
	checkpoint chan nextCache // nil unless one is under way
	broken     error
}

type nextCache struct {
	cache *cache
	err   error
}

// OpenRemote replays a database's log. Closing the store closes the database, and so does a failure here.
func OpenRemote(db Database, opts RemoteOptions) (*Remote, error) {
	opts.LogLimit = cmp.Or(opts.LogLimit, logLimit)
	if opts.Failpoint == nil {
		opts.Failpoint = func(string) error { return nil }
	}
	r := &Remote{db: db, opts: opts, queue: newQueue(), stopped: make(chan struct{})}
	if err := r.replay(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	r.close = sync.OnceValue(r.shutDown)
	go r.commitLoop()
	return r, nil
}

// replay reads no rows, so that a takeover costs one call however many keys the log deletes.
func (r *Remote) replay() error {
	commits, last, err := r.db.Log()
	w := &r.writer
	w.begin(state{base: unknown{}})
	for _, commit := range commits {
		if err := w.apply(func(w Writer) error { return replayChanges(commit, w) }); err != nil {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
		r.logged += len(commit)
	}
	r.last = last
	r.state.Store(&state{active: w.active, base: newCache(r.db, cmp.Or(r.opts.CacheSize, cacheSize))})
	return err
}

// unknown is a bottom that may have any key, so a writer keeps every deletion.
type unknown struct{ bottom }

func (unknown) get(Table, []byte) []byte { return []byte{} }

// View implements Store.
func (r *Remote) View(fn func(Reader) error) (err error) {
	if err := r.db.Hold(); err != nil {
		return err
	}
	s := r.state.Load()
	for s != nil && !s.base.acquire() { // a checkpoint has just replaced it
		s = r.state.Load()
	}
	if s == nil {
		return ErrClosed
	}
	defer s.base.release()
	defer func() {
		switch p := recover().(type) {
		case nil:
		case unreadable:
			err = p.error
		default:
			panic(p)
		}
	}()
	return fn(s)
}

// Update implements Store.
func (r *Remote) Update(fn func(Writer) error) error { return r.submit(&update{fn: fn}) }

// Snapshot implements Store. It writes what Bolt's does, so one backup fits either store.
func (r *Remote) Snapshot(w io.Writer) error {
	dir, err := os.MkdirTemp(r.opts.Dir, SnapshotPattern)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "db")
	if _, err := CopyToBolt(path, r); err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}

// SnapshotPattern matches the folders that a crash during a Snapshot leaves in RemoteOptions.Dir.
const SnapshotPattern = ".snapshot.*"

// Close implements Store. The log stays, for whoever opens the database next.
func (r *Remote) Close() error { return r.close() }

func (r *Remote) shutDown() error {
	r.refuse()
	err := r.db.Close()
	<-r.stopped
	_ = r.awaitCheckpoint() // its commits are still in the log
	r.state.Swap(nil).base.release()
	return err
}

func (r *Remote) commitLoop() {
	defer close(r.stopped)
	var waiting []*update
	for closed := false; !closed; {
		select {
		case next := <-r.checkpoint:
			r.endCheckpoint(next)
		case <-r.arrived:
			waiting, closed = r.take(waiting)
			for batch := range slices.Chunk(waiting, maxBatch) {
				answer(batch, r.commit(batch))
			}
			clear(waiting)
		}
	}
}

func (r *Remote) commit(batch []*update) error {
	if err := cmp.Or(r.broken, r.db.Hold()); err != nil {
		return err
	}
	if r.logged >= r.opts.LogLimit {
		if err := r.awaitCheckpoint(); err != nil { // which holds back updates that outrun them
			return err
		}
		r.startCheckpoint()
	}
	w := &r.writer
	w.begin(*r.state.Load())
	for _, u := range batch {
		u.err = w.apply(u.fn)
	}
	if w.record.empty() {
		return nil
	}
	if err := r.opts.Failpoint("commit"); err != nil {
		return err
	}
	if err := r.db.Append(r.last+1, w.record[headerSize:]); err != nil {
		return err
	}
	r.last, r.logged = r.last+1, r.logged+len(w.record)-headerSize
	r.state.Store(new(w.state))
	return r.opts.Failpoint("commit done")
}

// replace shows readers a state with another cache.
func (r *Remote) replace(s *state) {
	old := r.state.Swap(s).base.(*cache)
	r.retired = append(r.retired, old)
	old.release()
}

// startCheckpoint freezes the active layer. Readers that have all of it cannot tell when it reaches
// the rows, since it hides them. Older readers could, so theirs are pinned first.
func (r *Remote) startCheckpoint() {
	was := r.state.Load()
	frozen, during := new(was.active), was.base.(*cache).after(nil)
	r.replace(&state{frozen: frozen, base: during})
	retired, number, done := r.retired, r.last, make(chan nextCache, 1)
	r.retired, r.logged, r.checkpoint = nil, 0, done
	go func() {
		err := r.pin(retired)
		if err == nil {
			err = r.db.Checkpoint(number, frozen.rows)
		}
		done <- nextCache{during.after(frozen), err}
	}()
}

// pin gives the readers of old caches a moment to finish, as nearly all do.
func (r *Remote) pin(retired []*cache) error {
	for _, c := range retired {
		for pause := time.Millisecond / 8; c.Load() > 0 && pause < time.Second/10; pause *= 2 {
			time.Sleep(pause)
		}
		if err := c.pin(r.db); err != nil {
			return err
		}
	}
	return nil
}

func (r *Remote) awaitCheckpoint() error {
	if r.checkpoint != nil {
		r.endCheckpoint(<-r.checkpoint)
	}
	return r.broken
}

func (r *Remote) endCheckpoint(next nextCache) {
	if r.checkpoint, r.broken = nil, next.err; r.broken == nil {
		r.replace(&state{active: r.state.Load().active, base: next.cache})
	}
}

// rows yields a layer's changes in order.
func (l *layer) rows(yield func(Row) bool) {
	for table := range Table(maxTables) {
		var c layerCursor
		for c.seek(l, table, nil); c.key != nil; c.next() {
			if !yield(Row{table, c.key, c.value}) {
				return
			}
		}
	}
}
