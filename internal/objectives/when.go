package objectives

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"
)

// File is what a condition can see of a file.
type File struct {
	// Paths are all its names.
	Paths    []string
	Size     int64
	UID, GID uint32
	// Written and Used are when it was last written, and last read or written.
	Written, Used time.Time
	// Tag returns the value of a tag, its own or inherited, or "".
	Tag func(key string) string
	// Rank returns the rank that an objective gives to the set at a path.
	Rank func(o *Objective, set string) Rank
}

// facts are the variables of a condition.
type facts struct {
	Size int               `expr:"size"`
	Age  time.Duration     `expr:"age"`
	Idle time.Duration     `expr:"idle"`
	Name string            `expr:"name"`
	Ext  string            `expr:"ext"`
	UID  int               `expr:"uid"`
	GID  int               `expr:"gid"`
	Tags map[string]string `expr:"tags"`
}

// condition is a compiled when. Time enters it only where age or idle is compared with a fixed
// duration, so those durations are the only moments at which its verdict can flip.
type condition struct {
	text        string
	program     *vm.Program
	ages, idles []time.Duration
	tags        []string
}

// judge returns the verdict now, and when it flips if the file stays as it is. Zero means never.
func (c *condition) judge(f File, names []string, now time.Time) (holds bool, flips time.Time) {
	known := facts{Size: int(f.Size), UID: int(f.UID), GID: int(f.GID), Tags: make(map[string]string, len(c.tags))}
	for _, key := range c.tags {
		known.Tags[key] = f.Tag(key)
	}
	at := func(t time.Time) bool {
		known.Age, known.Idle = t.Sub(f.Written), t.Sub(f.Used)
		return slices.ContainsFunc(names, func(name string) bool {
			known.Name, known.Ext = path.Base(name), strings.TrimPrefix(path.Ext(name), ".")
			verdict, err := expr.Run(c.program, &known)
			return err == nil && verdict == true // parsing has refused all that can fail
		})
	}
	holds = at(now)
	moments := slices.Concat(justAfter(f.Written, c.ages), justAfter(f.Used, c.idles))
	slices.SortFunc(moments, time.Time.Compare)
	for _, t := range moments {
		if t.After(now) && at(t) != holds {
			return holds, t
		}
	}
	return holds, time.Time{}
}

// justAfter returns the first whole millisecond after each span, as due times are stored in those.
func justAfter(start time.Time, spans []time.Duration) []time.Time {
	moments := make([]time.Time, len(spans))
	for i, span := range spans {
		moments[i] = start.Add(span).Truncate(time.Millisecond).Add(time.Millisecond)
	}
	return moments
}

// Applying returns, in the file's order, the objectives that cover a file and whose conditions hold
// now. It also returns when time alone will next change that answer, or zero.
func (s *Set) Applying(f File, now time.Time) (applying []*Objective, until time.Time) {
	for _, o := range s.Match(f.Paths...) {
		holds, flips := true, time.Time{}
		if o.when != nil || o.Ranks() {
			names := slices.DeleteFunc(slices.Clone(f.Paths), func(name string) bool { return !o.Covers(name) || !o.selects(f, name) })
			if holds = len(names) > 0; holds && o.when != nil {
				holds, flips = o.when.judge(f, names, now)
			}
		}
		if holds {
			applying = append(applying, o)
		}
		if !flips.IsZero() && (until.IsZero() || flips.Before(until)) {
			until = flips
		}
	}
	return applying, until
}

// When returns the objective's condition as it was written, or "".
func (o *Objective) When() string {
	if o.when == nil {
		return ""
	}
	return o.when.text
}

// ShortestIdle returns the least duration that the condition compares idle with, if there is any.
func (o *Objective) ShortestIdle() (span time.Duration, compares bool) {
	if o.when == nil || len(o.when.idles) == 0 {
		return 0, false
	}
	return slices.Min(o.when.idles), true
}
