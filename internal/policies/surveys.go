package policies

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/policies/internal/sets"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

// pointerTimeout is short, because the surveys of other folders wait.
const pointerTimeout = 5 * time.Second

// surveys keeps the verdicts on sets up to date.
type surveys struct {
	sets.Surveyor
	e    *Engine
	wake chan struct{}

	mu       sync.Mutex
	pointers recent[pointerVersion, string]
}

type pointerVersion struct {
	file    namespace.ID
	version uint64
}

func newSurveys(e *Engine) *surveys {
	s := &surveys{e: e, wake: make(chan struct{}, 1)}
	s.Surveyor = sets.Surveyor{
		Namespace: e.ns, Now: time.Now, Lost: e.isLostFile, Safe: e.isSafe, Protected: s.protected, Read: s.readPointer,
		InUse: func(id namespace.ID) bool { return e.recalls.InUse(id) },
	}
	return s
}

func (s *surveys) run(ctx context.Context) {
	s.e.opts.Volumes.Settle(ctx)
	timing := s.e.opts.Timing
	ticker := time.NewTicker(timing.Tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-s.wake:
		}
		began := time.Now()
		if surveyed, err := s.round(ctx); err != nil && ctx.Err() == nil {
			s.e.log.Error("cannot survey sets; will try again", "error", err)
			nap.Sleep(ctx, timing.Backoff)
		} else if surveyed {
			// A set that is being written changes with each of its files, and is walked each time.
			nap.Sleep(ctx, min(timing.Tick/20+3*time.Since(began), 10*timing.Tick))
			nap.Wake(s.wake)
		}
	}
}

func (s *surveys) round(ctx context.Context) (surveyed bool, err error) {
	for _, share := range s.e.shares {
		var due []namespace.ID
		err = errors.Join(err, s.e.ns.View(share.ID, func(v *namespace.View) error {
			due, _ = v.DueFamilies(time.Now(), 16*page)
			return nil
		}))
		for _, id := range due {
			surveyed, err = true, errors.Join(err, s.Keep(ctx, s.e.objectives.Load(), s.e.roots[share.ID], id))
		}
	}
	return surveyed, err
}

// isLostFile reports whether a sealed file has no copy that could be read, now or later.
func (e *Engine) isLostFile(ino *namespace.Inode) bool {
	return len(ino.Copies) > 0 && !slices.ContainsFunc(ino.Copies, func(c namespace.Copy) bool { return !c.Damaged && !e.isLost(c.Volume) })
}

func (e *Engine) isSafe(ino *namespace.Inode) bool {
	return ino.Intent == nil && e.volumes.picture().cluster.Safe(e.describe(ino))
}

// protected goes by the stored ranks. A set that has none yet is surveyed again once it has.
func (s *surveys) protected(_ context.Context, f tree.File) (protected bool, err error) {
	if f.Intent != nil {
		return false, nil
	}
	err = s.e.ns.View(f.ID.Share(), func(v *namespace.View) error {
		ranks := sets.Stored{View: v}
		applying, _ := s.e.objectives.Load().Applying(facts(v, f.Inode, []string{f.Path}, ranks.Of), time.Now())
		protected = !ranks.Missing && s.e.volumes.picture().cluster.Plan(s.e.describe(f.Inode), applying).Protected
		return nil
	})
	return protected, err
}

func (s *surveys) readPointer(ctx context.Context, ino *namespace.Inode) (string, error) {
	key := pointerVersion{ino.ID, ino.Version}
	s.mu.Lock()
	text := s.pointers.get(key)
	s.mu.Unlock()
	if text != "" {
		return text, nil
	}
	text, err := s.e.readSmall(ctx, ino)
	if err != nil {
		return "", err
	}
	// It may have been opened while it was read, and half a number names another set.
	if now, err := s.e.ns.Inode(ino.ID); err != nil || !now.SealedAt(ino.Version) {
		return "", nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pointers.put(key, text)
	return text, nil
}

func (e *Engine) readSmall(ctx context.Context, ino *namespace.Inode) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, pointerTimeout)
	defer cancel()
	text, failed := make([]byte, ino.Size), fmt.Errorf("inode %#x has no copy that can be read", ino.ID)
	for _, c := range ino.Copies {
		if !c.Damaged && e.isUp(c.Volume) {
			n, err := tiers.ReadAt(ctx, e.member(c.Volume).Volume, object(c), text, 0)
			if n == len(text) {
				return string(text), nil
			}
			failed = errors.Join(failed, err)
		}
	}
	return "", failed
}
