package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

const (
	parallelScrubs = 4
	maxScrubErrors = 20
)

// scrubber is one run of Scrub.
type scrubber struct {
	*Auditor
	ledger Ledger

	mu     sync.Mutex // guards result
	result report.Scrub
}

// Scrub reads every copy at or below a path, or in all shares if it is empty. It marks those that do
// not have their version's checksum, which the objectives then replace from a good one, and records
// the checksum of a version that has none.
func (a *Auditor) Scrub(ctx context.Context, path string) (report.Scrub, error) {
	s := scrubber{Auditor: a, result: report.Scrub{Damaged: []report.Casualty{}, Errors: []string{}}}
	tops, err := tree.Roots(a.Namespace)
	if err == nil && path != "" {
		tops = make([]tree.File, 1)
		tops[0], err = tree.Find(a.Namespace, path)
	}
	if err == nil {
		s.ledger, err = ReadLedger(a.Namespace)
	}
	advance, end := a.scrubs.Begin()
	defer end()
	if err == nil { // A first walk, to know how much there is, costs little beside the reading.
		err = s.walk(ctx, tops, func(f tree.File) { advance(report.Progress{Files: 1, Bytes: f.Size}) })
	}
	if err != nil {
		return s.result, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelScrubs)
	err = s.walk(ctx, tops, func(f tree.File) {
		group.Go(func() error {
			defer advance(report.Progress{FilesDone: 1, BytesDone: f.Size})
			return s.scrubFile(ctx, f)
		})
	})
	err = errors.Join(group.Wait(), err)
	Sort(s.result.Damaged)
	return s.result, err
}

func (s *scrubber) walk(ctx context.Context, tops []tree.File, visit func(tree.File)) error {
	for _, top := range tops {
		err := tree.Walk(ctx, s.Namespace, top, func(f tree.File) error {
			visit(f)
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scrubber) tally(fn func(*report.Scrub)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn(&s.result)
}

// reading is what one object was found to hold: a checksum, or zero if it is missing or the wrong size.
type reading map[uint64]uint64

func (s *scrubber) scrubFile(ctx context.Context, f tree.File) error {
	ino, err := s.Namespace.Inode(f.ID) // the walk's may be old by now
	switch {
	case err != nil:
		return ignoreGone(err)
	case ino.Intent != nil:
		s.tally(func(r *report.Scrub) { r.Open++ })
		return nil
	}
	found := make(reading)
	for version := range ino.Versions() {
		for _, c := range version.Copies {
			s.read(ctx, f.Path, c, version.Size, found)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.tally(func(r *report.Scrub) { r.Files++ })
	if judge(ino, found).empty() {
		return nil
	}
	// What was read says nothing of the file unless it was sealed at one version before and after.
	var v judgement
	current, err := s.Namespace.ChangeVersion(ino.ID, ino.Version, func(tx *namespace.Tx, now *namespace.Inode) {
		if v, ino = judge(now, found), now; v.changed {
			now.MakeDue(tx.Now)
		}
	})
	if current {
		s.note(f.Path, ino, v)
	}
	return err
}

func (s *scrubber) read(ctx context.Context, path string, c namespace.Copy, size int64, found reading) {
	if s.ledger[c.Volume].Lost {
		return
	}
	sum, err := tiers.Checksum(0), fmt.Errorf("volume %s is not up", s.ledger[c.Volume].Name)
	if m := s.member(c.Volume); m != nil && m.Health().Up {
		sum, err = tiers.Sum(ctx, m.Volume, stored.Object(c), size)
	}
	if err == nil || errors.Is(err, tiers.ErrCorrupt) || errors.Is(err, tiers.ErrNotFound) {
		found[c.Object] = uint64(sum)
		s.tally(func(r *report.Scrub) { r.Copies, r.Bytes = r.Copies+1, r.Bytes+size })
		return
	}
	s.tally(func(r *report.Scrub) {
		if r.Unread++; r.Unread <= maxScrubErrors {
			r.Errors = append(r.Errors, fmt.Sprintf("%s: %v", report.Path(path), err))
		}
	})
}

// judgement is what a reading means for a file.
type judgement struct {
	changed  bool
	recorded int64
	damaged  []namespace.VolumeID
}

func (j judgement) empty() bool { return !j.changed && len(j.damaged) == 0 }

// judge brings a file's record into line with a reading.
func judge(ino *namespace.Inode, found reading) (j judgement) {
	for version := range ino.Versions() {
		// Only a checksum from before the damage can clear a copy of it.
		known := version.Checksum != 0
		if sum := agreed(version, found); !known && sum != 0 {
			version.Checksum, j.changed = sum, true
			j.recorded++
		}
		for i := range version.Copies {
			c := &version.Copies[i]
			if sum, read := found[c.Object]; read {
				damaged := sum == 0 || known && sum != version.Checksum || !known && c.Damaged
				j.changed, c.Damaged = j.changed || damaged != c.Damaged, damaged
			}
			if _, read := found[c.Object]; read && c.Damaged {
				j.damaged = append(j.damaged, c.Volume)
			}
		}
	}
	return j
}

// agreed returns the checksum that all the whole, undamaged copies of a version have, or zero.
func agreed(version *namespace.Contents, found reading) uint64 {
	var sums []uint64
	for _, c := range version.Copies {
		if sum := found[c.Object]; sum != 0 && !c.Damaged {
			sums = append(sums, sum)
		}
	}
	if sums = slices.Compact(sums); len(sums) != 1 {
		return 0
	}
	return sums[0]
}

func (s *scrubber) note(path string, ino *namespace.Inode, j judgement) {
	s.tally(func(r *report.Scrub) { r.Recorded += j.recorded })
	if len(j.damaged) == 0 {
		return
	}
	var names []string
	for _, id := range j.damaged {
		names = append(names, s.ledger[id].Name)
	}
	c := s.ledger.Assess(ino, path)
	if c.Detail = "damaged on " + strings.Join(names, ", "); c.State == report.Intact {
		c.State, c.Kept = report.Repairable, nil
	}
	s.Log.Warn("scrub found damage", "path", path, "volumes", names, "state", c.State)
	s.tally(func(r *report.Scrub) { r.Damaged = append(r.Damaged, c) })
}
