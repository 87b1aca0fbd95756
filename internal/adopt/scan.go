package adopt

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"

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
