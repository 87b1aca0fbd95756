package policies

import (
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
)

// subject is what a sweep evaluates: the files on a volume, or else those in a line.
type subject struct {
	volume namespace.VolumeID
	line   line
}

func (s subject) list(v *namespace.View, after namespace.ID) []namespace.ID {
	if s.volume != 0 {
		return v.FilesOn(s.volume, after, page)
	}
	return s.line.list(v, after, page)
}

// sweep is a pass over a subject in every share.
type sweep struct {
	subject
	share int
	after namespace.ID
	// again is set if the pass was asked for anew after it began.
	again bool
}

func (l *loop) sweepLines(lines ...line) {
	for _, waiting := range lines {
		l.startSweep(subject{line: waiting})
	}
}

func (l *loop) startSweep(what subject) {
	if i := slices.IndexFunc(l.sweeps, func(s *sweep) bool { return s.subject == what }); i >= 0 {
		s := l.sweeps[i]
		s.again = s.share > 0 || s.after > 0
		return
	}
	l.sweeps = append(l.sweeps, &sweep{subject: what})
	nap.Wake(l.e.queue.wake)
}

// chore does a page of a walk or of a sweep, in turn. It then rests for as long as that took, so
// that clients have the store at least half of the time.
func (l *loop) chore(walks bool) (err error) {
	began := time.Now()
	if began.Before(l.nextChore) {
		return nil
	}
	if l.walkIsNext = !l.walkIsNext; walks && (l.walkIsNext || len(l.sweeps) == 0) {
		for _, share := range l.e.shares {
			if err == nil {
				err = l.transact(share.ID, (*batch).walk)
			}
		}
	} else {
		err = l.sweepPage()
	}
	l.nextChore = began.Add(2 * time.Since(began))
	return err
}

// sweepPage advances the first sweep, and sends it to the back.
func (l *loop) sweepPage() error {
	s := l.sweeps[0]
	l.sweeps = append(l.sweeps[1:], s)
	for ; s.share < len(l.e.shares); s.share, s.after = s.share+1, 0 {
		share := l.e.shares[s.share].ID
		var ids []namespace.ID
		err := l.e.ns.View(share, func(v *namespace.View) error {
			ids = s.list(v, s.after)
			return nil
		})
		if err == nil {
			err = l.evaluate(share, ids, nil)
		}
		if err != nil {
			return err
		}
		if len(ids) > 0 {
			s.after = ids[len(ids)-1]
			return nil
		}
	}
	return l.endSweep(s)
}

func (l *loop) endSweep(s *sweep) error {
	if s.again {
		*s = sweep{subject: s.subject}
		return nil
	}
	if s.volume != 0 {
		if err := l.e.ns.SetSetting(standingSetting(s.volume), []byte(l.standings[s.volume])); err != nil {
			return err
		}
	}
	l.sweeps = l.sweeps[:len(l.sweeps)-1]
	return nil
}

// walk evaluates the next entries of the folders that are being walked. Their folders join the line.
func (b *batch) walk() error {
	budget := page
	for _, id := range b.loop.readable(walking.list(&b.tx.View, 0, page+b.loop.passedOver)) {
		dir, err := b.tx.Inode(id)
		if err != nil {
			return &fileError{id, err}
		}
		if budget, err = b.walkFolder(dir, budget); err != nil || budget <= 0 {
			return err
		}
	}
	return nil
}

func (b *batch) walkFolder(dir *namespace.Inode, budget int) (left int, err error) {
	var entries []namespace.Entry
	for e := range b.tx.Entries(dir.ID, dir.Walked) {
		if entries = append(entries, e); len(entries) == budget {
			break
		}
	}
	for _, e := range entries {
		if err := b.evaluate(e.File); err != nil {
			return 0, err
		}
		dir.Walked = e.Cookie
	}
	if len(entries) < budget {
		dir.Due, dir.Walked = time.Time{}, 0
	}
	if err := b.tx.Save(dir); err != nil {
		return 0, &fileError{dir.ID, err}
	}
	return budget - len(entries) - 1, nil
}

// enterFolder puts a folder in line to be walked from its start, if any objective can reach it.
// Where none can, files need nothing: an aligned one stays so, and the sweep finds the others.
// The exception is a file in a pack on an export, which has to come out.
func (b *batch) enterFolder(dir *namespace.Inode, path string) {
	dir.Due, dir.Walked = walking.time(), 0
	if !b.loop.e.objectives.Load().Reaches(path) && !b.packedExports() {
		dir.Due, b.loop.pruned = time.Time{}, true
	}
}
