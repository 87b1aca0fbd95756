package kv

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"go.etcd.io/bbolt"
)

var errDamaged = errors.New("the metadata is damaged; see `mds restore --help`")

// BoltOptions are for tests.
type BoltOptions struct {
	// Failpoint runs at "commit" and "commit done", around each durable step. Its error goes to
	// the batch's callers. It also runs before a "checkpoint": if it fails the one in Close, the
	// files are left as by a power cut. It stands in for the disk, so nothing is synced.
	Failpoint func(step string) error

	logLimit int64
}

// Bolt is a Store in a bbolt file, behind two logs that are used by turns. A commit is one write and
// one sync of a log, shared by all the updates that arrived during the last. Its changes are read
// from memory until that log is full, and a checkpoint has written them all to the bbolt file.
//
// Readers take no lock and wait for nothing. A store that was closed is the bbolt file alone.
type Bolt struct {
	path   string
	db     *bbolt.DB
	opts   BoltOptions
	state  atomic.Pointer[published] // the newest that is durable; nil once closed
	recent recent
	broken atomic.Pointer[error] // set for good when a commit's outcome is unknown

	queue
	stopped chan struct{}
	close   func() error

	// The rest is the commit loop's.
	version    uint64 // of the state
	writer     writer
	logs       [2]logFile
	current    int      // the log of the active layer
	cramped    bool     // it could not grow
	position   position // of the next record
	checkpoint checkpoint
}

// OpenBolt opens or creates the store at path.
func OpenBolt(path string, opts BoltOptions) (*Bolt, error) {
	opts.logLimit = cmp.Or(opts.logLimit, logLimit)
	b := &Bolt{path: path, opts: opts, queue: newQueue(), stopped: make(chan struct{})}
	var err error
	if b.db, err = openDatabase(path, b.syncs()); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	base, err := openBase(b.db)
	if err == nil {
		b.publish(state{base: base})
		err = b.recover()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), b.release())
	}
	b.close = sync.OnceValue(b.shutDown)
	go b.commitLoop()
	return b, nil
}

func (b *Bolt) syncs() bool { return b.opts.Failpoint == nil }

func (b *Bolt) failpoint(step string) error {
	if b.opts.Failpoint == nil {
		return nil
	}
	return b.opts.Failpoint(step)
}

// View implements Store.
func (b *Bolt) View(fn func(Reader) error) error {
	if err := b.failure(); err != nil {
		return err
	}
	s := b.state.Load()
	for s != nil && !s.base.acquire() { // a checkpoint has just replaced it
		s = b.state.Load()
	}
	if s == nil {
		return ErrClosed
	}
	defer s.base.release()
	return fn(s)
}

// Update implements Store.
func (b *Bolt) Update(fn func(Writer) error) error { return b.submit(&update{fn: fn}) }

// Snapshot implements Store. What it writes is a bbolt file that needs no log.
func (b *Bolt) Snapshot(w io.Writer) error {
	var u update
	if err := b.submit(&u); err != nil {
		return err
	}
	defer u.whole.release()
	_, err := u.whole.tx.WriteTo(w)
	return err
}

// Close implements Store. If it fails, the logs stay and the next OpenBolt reads them.
func (b *Bolt) Close() error { return b.close() }

func (b *Bolt) shutDown() error {
	b.refuse()
	<-b.stopped
	err := b.flush(true)
	if err == nil {
		err = removeLogs(b.path)
	} else if _, powerCut := errors.AsType[injected](err); powerCut {
		err = nil
	}
	return errors.Join(err, b.release())
}

// release closes the files, once the last reader has finished.
func (b *Bolt) release() (err error) {
	if s := b.state.Swap(nil); s != nil {
		s.base.release()
	}
	for _, log := range b.logs {
		if log.File != nil {
			err = errors.Join(err, log.Close())
		}
	}
	return errors.Join(err, b.db.Close())
}

func (b *Bolt) commitLoop() {
	defer close(b.stopped)
	var waiting []*update
	for closed := false; !closed; {
		select {
		case o := <-b.checkpoint.done:
			_ = b.endCheckpoint(o) // whoever needs its log tries again
			continue
		case <-b.arrived:
		}
		waiting, closed = b.take(waiting)
		for rest := waiting; len(rest) > 0; {
			rest = rest[b.serve(rest):]
		}
		clear(waiting)
	}
}

// serve answers the first few of the updates, and returns how many.
func (b *Bolt) serve(waiting []*update) (n int) {
	if u := waiting[0]; u.fn == nil {
		u.whole, u.err = b.wholeBase()
		u.done.Done()
		return 1
	}
	for n < min(len(waiting), maxBatch) && waiting[n].fn != nil {
		n++
	}
	answer(waiting[:n], b.commit(waiting[:n]))
	return n
}

func (b *Bolt) commit(batch []*update) error {
	if err := b.failure(); err != nil {
		return err
	}
	var noRoom error // which is nothing to a batch that changes nothing
	if b.cramped || b.logs[b.current].end >= b.opts.logLimit {
		noRoom = b.turnLogs(false)
		b.cramped = b.cramped && noRoom != nil
	}
	w := &b.writer
	w.begin(b.state.Load().state)
	for _, u := range batch {
		u.err = w.apply(u.fn)
	}
	if w.record.empty() {
		return nil
	}
	if noRoom != nil {
		return noRoom
	}
	if err := b.failpoint("commit"); err != nil {
		return err
	}
	if err := b.append(w.record); err != nil {
		return err
	}
	b.publish(w.state)
	return b.failpoint("commit done")
}

// append makes a record durable.
func (b *Bolt) append(r record) error {
	log := &b.logs[b.current]
	r.seal(b.position)
	err := log.write(r)
	if errors.Is(err, ErrFull) {
		b.cramped = log.end > 0 // the database and the other log may have room inside them
		return err
	}
	if err == nil && b.syncs() {
		err = log.sync()
	}
	if err != nil {
		return b.fail(err)
	}
	b.position.Next++
	return nil
}
