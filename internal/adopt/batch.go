package adopt

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
)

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
