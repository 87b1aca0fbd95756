package adopt

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
)

const (
	// batchSize bounds the entries in one transaction, for which all other updates wait.
	batchSize = 512
	// parallelChanges is how many changes to files of one folder share a sync.
	parallelChanges = 32
	// attempts is how often a folder is tried while the rest of its source answers.
	attempts = 2
)

var (
	errEmpty    = errors.New("the source is suddenly empty")
	errVanished = errors.New("it was removed or renamed in the source before it was scanned; scan again")
)

// scan is one listing of one folder.
type scan struct {
	*site
	folder namespace.SourceFolder
	// unhurried ends when someone waits for the folder.
	unhurried context.Context

	// unscanned is set if the folder has never been listed to its end.
	unscanned bool
	// first is set if nothing had been seen in the folder before, so that nothing can have left it.
	first bool
	// seen has the keys that were listed. Once it is full, their sightings are given the mark instead.
	seen map[string]bool
	mark uint64
}

// listError is a failure of the source, and not of the metadata.
type listError struct{ error }

func (e listError) Unwrap() error { return e.error }

func inParallel[T any](all []T, fn func(T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelChanges)
	for _, one := range all {
		group.Go(func() error { return fn(one) })
	}
	return group.Wait()
}

// scanFolder waits for as long as the whole source fails. If only the folder does, it is reported and left as it is.
func (s *site) scanFolder(unhurried context.Context, id namespace.ID) error {
	for tried, pause := 0, s.opts.Tick/10; ; {
		sc := scan{site: s, unhurried: unhurried, mark: rand.Uint64() | 1}
		err := sc.run(s.ctx, id)
		if errors.Is(err, errForgotten) {
			return nil
		}
		if _, ofSource := errors.AsType[listError](err); !ofSource || s.ctx.Err() != nil {
			return err
		}
		filled, down := s.probe(s.ctx)
		if down == nil && !filled && sc.unscanned {
			down = errEmpty
		}
		if down != nil {
			s.stall(down)
			nap.Sleep(s.ctx, pause)
			pause = min(2*pause, 10*s.opts.Tick)
			continue
		}
		if sc.folder.Path != "" && s.lacks(s.ctx, sc.folder.Path, true) { // the scan of its parent removes it
			return ignoreForgotten(s.merge(id, func(m *merge) error {
				if sc.unscanned {
					m.note(skipNote(m.folder.Path, errVanished))
				}
				return m.finish()
			}))
		}
		if tried++; tried == attempts {
			failure := s.merge(id, func(m *merge) error {
				m.note(skipNote(m.folder.Path, err))
				m.passOver()
				return nil
			})
			return cmp.Or(ignoreForgotten(failure), err)
		}
	}
}

func ignoreForgotten(err error) error {
	if errors.Is(err, errForgotten) {
		return nil
	}
	return err
}

// passOver records that this pass is done with the folder.
func (m *merge) passOver() {
	if m.folder.Pass < m.record.Pass {
		m.record.Listed++
	}
	// From now on it is found by its path, which another folder may take.
	m.folder.Pass, m.folder.Handle = m.record.Pass, ""
	m.tx.SaveSourceFolder(m.volume, m.folder)
}

func (m *merge) finish() error {
	if m.passOver(); m.dir == nil {
		return nil
	}
	return m.tx.Finish(&m.record, m.dir)
}

// load reports whether the folder still needs the scan.
func (sc *scan) load(id namespace.ID) (needed bool, err error) {
	err = sc.ns.View(sc.share, func(v *namespace.View) error {
		var known bool
		if sc.folder, known = v.SourceFolder(sc.volume, id); !known {
			return errForgotten
		}
		record, _ := v.Adoption(sc.volume)
		dir, _ := v.Inode(id)
		sc.unscanned = dir != nil && dir.Unscanned
		needed = sc.unscanned || sc.folder.Pass < record.Pass
		sc.first = true
		for range v.Sightings(id, "") {
			sc.first, sc.seen = false, make(map[string]bool)
			break
		}
		return nil
	})
	return needed, err
}

func (sc *scan) run(ctx context.Context, id namespace.ID) error {
	if needed, err := sc.load(id); !needed {
		return err
	}
	if sc.settings.Load().covers(sc.folder.Path) {
		return sc.merge(id, (*merge).finish)
	}
	if id == sc.root && sc.folder.Pass > 0 {
		if err := sc.followRoot(ctx, sc.folder); err != nil {
			return err
		}
	}
	for cursor := ""; ; {
		p, err := sc.list(ctx, sc.folder, cursor)
		if err == nil && cursor == "" && sc.isMissing(p) {
			err = fs.ErrNotExist
		}
		if err != nil {
			return listError{err}
		}
		sc.stall(nil)
		if err := sc.takePage(ctx, p); err != nil {
			return err
		}
		if cursor = p.next; cursor == "" {
			break
		}
	}
	if sc.first {
		return nil
	}
	if err := sc.sweep(ctx); err != nil {
		return err
	}
	return sc.merge(id, (*merge).finish)
}

// isMissing reports whether a first page shows that a folder has gone before it was ever seen. A prefix without
// keys and an emptied root are listed without an error.
func (sc *scan) isMissing(p page) bool {
	return sc.unscanned && p.next == "" && (sc.bucket != nil && p.bare || sc.folder.Path == "" && !p.any)
}

// pace waits until the rate allows for n more entries, or someone needs the folder.
func (sc *scan) pace(ctx context.Context, n int) {
	for n > 0 && ctx.Err() == nil && sc.unhurried.Err() == nil {
		// A reservation would not notice that the rate has been raised.
		if some := min(n, sc.limiter.Burst()); sc.limiter.AllowN(time.Now(), some) {
			n -= some
		} else {
			nap.Sleep(sc.unhurried, 25*time.Millisecond)
		}
	}
}

func (sc *scan) takePage(ctx context.Context, p page) error {
	entries, notes := sift(p.entries)
	for {
		batch := entries[:min(len(entries), sc.limiter.Burst(), batchSize)]
		entries = entries[len(batch):]
		sc.pace(ctx, max(len(batch), 1))
		finish := sc.first && len(entries) == 0 && p.next == ""
		if err := sc.takeBatch(ctx, batch, notes, finish); err != nil || len(entries) == 0 {
			return err
		}
		notes = nil
	}
}

// takeBatch follows the entries that have changed one by one, and adds the new ones in one transaction.
func (sc *scan) takeBatch(ctx context.Context, batch []entry, notes []namespace.Note, finish bool) error {
	fresh, changed, unmarked, err := sc.sortOut(batch)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	// These come first, since a new entry may be a further name of one.
	err = inParallel(changed, func(e *entry) error {
		if err := sc.follow(ctx, sc.folder, e); !errors.Is(err, errOvertaken) {
			return err
		}
		return nil
	})
	if err != nil || len(fresh)+len(unmarked)+len(notes) == 0 && !finish {
		return err
	}
	return sc.merge(sc.folder.ID, func(m *merge) error {
		m.note(notes...)
		m.mark(unmarked, sc.mark)
		if err := m.addAll(fresh); err != nil || !finish {
			return err
		}
		return m.finish()
	})
}

// sortOut compares entries with their sightings. The unmarked are those that have not changed, and for which
// there is no room in seen.
func (sc *scan) sortOut(batch []entry) (fresh, changed []*entry, unmarked []string, err error) {
	if sc.first {
		fresh = slices.Grow(fresh, len(batch))
		for i := range batch {
			fresh = append(fresh, &batch[i])
		}
		return fresh, nil, nil, nil
	}
	err = sc.ns.View(sc.share, func(v *namespace.View) error {
		for i := range batch {
			e := &batch[i]
			if len(sc.seen) < sc.opts.MaxSeen {
				sc.seen[e.key] = true
			} else {
				e.seen.Mark = sc.mark
			}
			switch was, known := v.Sighting(sc.folder.ID, e.key); {
			case !known && !sc.displaces(v, e):
				fresh = append(fresh, e)
			case !known || was.Whole != e.seen.Whole || sc.isWronglyDamaged(v, was):
				changed = append(changed, e)
			case e.seen.Mark != 0:
				unmarked = append(unmarked, e.key)
			}
		}
		return nil
	})
	return fresh, changed, unmarked, err
}

// displaces reports whether a folder has taken the place of a file, or a file that of a folder.
func (sc *scan) displaces(v *namespace.View, e *entry) bool {
	_, known := v.Sighting(sc.folder.ID, e.twin())
	return known && sc.tree != nil
}

func (sc *scan) isWronglyDamaged(v *namespace.View, was namespace.Sighting) bool {
	ino, err := v.Inode(was.File)
	return err == nil && sc.mayHeal(ino)
}

func (m *merge) mark(keys []string, mark uint64) {
	for _, key := range keys {
		if was, known := m.tx.Sighting(m.folder.ID, key); known {
			was.Mark = mark
			m.tx.SaveSighting(m.folder.ID, key, was)
		}
	}
}

func (m *merge) addAll(entries []*entry) error {
	for _, e := range entries {
		if _, twice := m.tx.Sighting(m.folder.ID, e.key); twice { // a listing may repeat a name
			continue
		}
		if err := m.add(e); err != nil {
			return err
		}
	}
	return nil
}
