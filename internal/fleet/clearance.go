package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// Goal is what a wait on volumes is for.
type Goal string

// The goals.
const (
	// Paused is reached when no file depends on paused volumes alone.
	Paused Goal = "paused"
	// Drained is reached when no good copy is left.
	Drained Goal = "drained"
)

// survey is the files that were in the way of a goal when they were last looked at.
type survey struct {
	mu    sync.Mutex
	files []file
	used  time.Time // guarded by surveys.mu
}

// surveys are kept between the polls of a wait, so that a poll need not read every file on the volumes.
type surveys struct {
	mu  sync.Mutex
	all map[string]*survey
}

func (s *surveys) get(key string) *survey {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all = make(map[string]*survey)
	}
	if s.all[key] == nil {
		s.all[key] = &survey{}
	}
	s.all[key].used = time.Now()
	return s.all[key]
}

// expire frees the surveys that nobody waits on.
func (s *surveys) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.all, func(_ string, one *survey) bool { return time.Since(one.used) > 10*time.Minute })
}

func (s *surveys) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.all)
}

// Clearance says what stands between volumes and a goal, in all groups. The counts may lag, but Done rests on a
// fresh look at every file on them.
func (f *Fleet) Clearance(ctx context.Context, selector string, goal Goal) (report.Clearance, error) {
	return f.clearAll(ctx, selector, Order{Verb: Survey, Goal: goal})
}

func (f *Fleet) clearAll(ctx context.Context, selector string, order Order) (report.Clearance, error) {
	selected, err := f.pick(selector)
	if err != nil {
		return report.Clearance{}, err
	}
	volumes := slices.DeleteFunc(selected, func(v namespace.Volume) bool { return !f.inService(v) })
	if len(volumes) == 0 {
		return report.Clearance{}, report.BadInput("%q is lost, or not in the configuration; it can only be replaced or removed", selector)
	}
	result, err := f.clearance(ctx, volumes, order)
	if err != nil {
		return result, err
	}
	for _, a := range f.Ask(ctx, order, volumes) {
		result.Done, result.Ended = result.Done && a.Err == nil && a.Clearance.Done, cmp.Or(result.Ended, a.Clearance.Ended)
		addLeft(&result.Left, a, &a.Clearance.Left)
	}
	return result, nil
}

// clearance is this group's part of Clearance.
func (f *Fleet) clearance(ctx context.Context, volumes []namespace.Volume, order Order) (report.Clearance, error) {
	if order.Afresh {
		f.surveys.forget()
	}
	goal := order.Goal
	result, why := standing(volumes, goal), f.leaving(volumes).present
	if goal == Paused {
		why = f.leaving(volumes).dependent
	}
	unscanned, err := f.unscanned(volumes) // first, so that no file can arrive between the two looks
	if err != nil {
		return result, err
	} else if goal == Paused { // a scan waits for the pause to end
		unscanned = nil
	}
	s := f.surveys.get(fmt.Sprint(goal, result.Volumes))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files, err = f.recheck(s.files, why); err == nil && len(s.files) == 0 {
		s.files, err = f.find(ctx, volumes, why)
	}
	const examples = 5
	result.Left = f.describe(s.files, examples, func(ino *namespace.Inode, path string) string {
		return f.obstacle(ctx, ino, path, why(ino))
	})
	result.Left.Examples = append(result.Left.Examples, unscanned...)
	result.Done = err == nil && len(s.files)+len(unscanned) == 0 && result.Ended == ""
	return result, err
}

func standing(volumes []namespace.Volume, goal Goal) report.Clearance {
	c := report.Clearance{Volumes: names(volumes)}
	for _, v := range volumes {
		switch {
		case v.Lost: // in this group alone
		case goal == Drained && !v.Draining:
			c.Ended = fmt.Sprintf("volume %s is not draining", v.Name)
		case goal == Drained:
		case !time.Now().Before(v.PausedUntil):
			c.Ended = fmt.Sprintf("the pause of volume %s is over", v.Name)
		case c.PausedUntil.IsZero() || v.PausedUntil.Before(c.PausedUntil):
			c.PausedUntil = v.PausedUntil
		}
	}
	return c
}

// recheck looks at files again, a page at a time, for as long as most have stopped needing the volumes.
// Those that have not go to the back, so each gets its turn.
func (f *Fleet) recheck(files []file, why judge) ([]file, error) {
	for todo := len(files); todo > 0; {
		n := min(todo, page)
		var still []file
		for _, one := range files[:n] {
			ino, err := f.ns.Inode(one.id)
			if ignoreDeleted(err) != nil {
				return nil, err
			}
			if err == nil && why(ino) != "" {
				still = append(still, file{ino.ID, ino.Size})
			}
		}
		if files, todo = append(files[n:], still...), todo-n; len(still) > n/2 {
			break
		}
	}
	return files, nil
}

// obstacle adds to why a file needs a volume what keeps that from changing.
func (f *Fleet) obstacle(ctx context.Context, ino *namespace.Inode, path, why string) string {
	if why == openThere {
		if err, stuck := f.stuck.Load(ino.Copies[0].Volume); stuck {
			return fmt.Sprintf("%s: %v", why, err)
		}
	} else if x, err := f.opts.Explain(ctx, path); err == nil && why != "" {
		if said := slices.Concat(x.Obstacles, x.Steps); len(said) > 0 {
			return why + ": " + said[0].Text
		}
	}
	return why
}
