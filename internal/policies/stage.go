package policies

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
	"github.com/terracefs/terrace/internal/units"
)

const (
	maxStagings    = 10_000
	maxStagingName = 128
)

// staging is the stored record of a path that is kept somewhere for a job. A name may have several.
type staging struct {
	Name  string    `json:"name"`
	Path  []byte    `json:"path"`
	On    string    `json:"on"`
	Every bool      `json:"every,omitempty"`
	Until time.Time `json:"until"`
}

func (s staging) key() string { return fmt.Sprintf("%q %q %q %t", s.Name, s.Path, s.On, s.Every) }

func withStagings(set *objectives.Set, records []staging) (*objectives.Set, error) {
	all := make([]*objectives.Objective, len(records))
	for i, s := range records {
		on, err := objectives.ParseNodes(s.On)
		if err != nil {
			return nil, err
		}
		all[i] = objectives.Staging(s.Name, string(s.Path), on, s.Every)
	}
	return set.WithStagings(all), nil
}

// stagings are those in force.
type stagings struct {
	admitting sync.Mutex // keeps two from being promised the same room

	mu      sync.Mutex // guards the fields below
	records []staging
	asked   []*objectives.Objective // one for each record
	// arrived has the keys of those that have been seen to need no more room.
	arrived map[string]bool
}

func (s *stagings) replace(records []staging, set *objectives.Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	arrived := make(map[string]bool)
	for _, r := range records {
		arrived[r.key()] = s.arrived[r.key()]
	}
	s.records, s.asked, s.arrived = records, slices.Collect(set.All())[set.Len():], arrived
}

func (s *stagings) list() ([]staging, []*objectives.Objective) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records, s.asked
}

func (s *stagings) hasArrived(r staging) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.arrived[r.key()]
}

func (s *stagings) noteArrived(r staging, arrived bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arrived[r.key()] = arrived
}

// Stage keeps a path on some volumes for a time. It refuses, and changes nothing, if that cannot be
// done. Repeating it only sets the time anew.
func (e *Engine) Stage(ctx context.Context, req report.StageRequest) (report.Staging, error) {
	length, err := stagingLength(req.For)
	if err != nil {
		return report.Staging{}, err
	}
	s, err := e.readRequest(ctx, req)
	if err != nil {
		return report.Staging{}, err
	}
	e.stagings.admitting.Lock()
	defer e.stagings.admitting.Unlock()
	others, _ := e.stagings.list()
	if len(others) >= maxStagings {
		return report.Staging{}, fmt.Errorf("there are %d stagings already; release some", maxStagings)
	}
	if !slices.ContainsFunc(others, func(o staging) bool { return o.key() == s.key() }) {
		if err := e.admit(ctx, s, others); err != nil {
			return report.Staging{}, err
		}
	}
	err = e.changeStagings(func(all []staging) []staging {
		s.Until = time.Now().Add(length)
		return append(slices.DeleteFunc(all, func(o staging) bool { return o.key() == s.key() }), s)
	})
	return s.describe(), err
}

func stagingLength(text string) (time.Duration, error) {
	const century = 100 * 365 * 24 * time.Hour
	length, err := units.Duration(text)
	if err != nil || length <= 0 || length >= century {
		return 0, report.BadInput("a staging needs a time to end by itself, above 0 and below a century; give one such as 12h, not %q", text)
	}
	return length, nil
}

func (e *Engine) readRequest(ctx context.Context, req report.StageRequest) (staging, error) {
	s := staging{Name: cmp.Or(req.Name, "stage-"+strings.ToLower(rand.Text()[:8])), On: req.On, Every: req.Every}
	on, err := objectives.ParseNodes(req.On)
	switch {
	case len(s.Name) > maxStagingName || !utf8.ValidString(s.Name) || strings.ContainsFunc(s.Name, unicode.IsControl):
		return s, report.BadInput("%q is not a name for a staging; write one line of at most %d bytes", s.Name, maxStagingName)
	case err != nil:
		return s, report.InputError{Err: err}
	case on.IsWriter() || on.IsReaders():
		return s, report.BadInput("%s is only for objectives; name the job's hosts, as in gpu[01-08]", on)
	case len(on.Select(e.selectable())) == 0:
		return s, report.BadInput("%q selects no volume; `mds volume list` shows them", req.On)
	}
	top, err := tree.Reach(ctx, e.ns, report.RawPath(req.Path))
	if err == nil {
		err = tree.WalkScanned(ctx, e.ns, top, func(tree.File) error { return nil })
	}
	s.Path = []byte(top.Path)
	return s, err
}

// admit forecasts the stagings that are still arriving, and then the new one in the room that they leave.
func (e *Engine) admit(ctx context.Context, s staging, others []staging) error {
	set, err := withStagings(e.objectives.Load(), append(slices.Clone(others), s))
	if err != nil {
		return err
	}
	p, err := e.newPreview(ctx, set)
	if err != nil {
		return err
	}
	defer p.close()
	all := slices.Collect(set.All())[set.Len():]
	// A forecast is for all of a file's stagings, so each file gets one. Those of the new staging come last.
	counted := []*objectives.Objective{all[len(others)]}
	p.skip = func(f tree.File) bool {
		return slices.ContainsFunc(counted, func(o *objectives.Objective) bool { return o.Covers(f.Path) })
	}
	for i, other := range others {
		if !e.stagings.hasArrived(other) {
			clear(p.moves)
			p.skipped = false
			if err := p.walk(ctx, []string{string(other.Path)}); err != nil {
				return err
			}
			e.stagings.noteArrived(other, p.matches[all[i]].Met == p.matches[all[i]].Files && !p.skipped)
			counted = append(counted, all[i])
		}
	}
	p.skip, p.goal, p.obstacles, p.result = nil, all[len(others)], tallies{}, report.Plan{}
	if err := p.walk(ctx, []string{string(s.Path)}); err != nil {
		return err
	}
	if obstacles := p.obstacles.list(); len(obstacles) > 0 {
		return refusal(s, p.result.NoRoomBytes, obstacles[0])
	}
	return nil
}

func refusal(s staging, short int64, first report.Tally) error {
	if short > 0 {
		return fmt.Errorf("%s does not fit on %s: there is no room for %s of it: %s", report.Path(string(s.Path)), s.On, report.Size(short), first.Text)
	}
	return fmt.Errorf("%s cannot be staged on %s: %s: %s", report.Path(string(s.Path)), s.On, first.Example, first.Text)
}

func (s staging) describe() report.Staging {
	return report.Staging{Name: s.Name, Path: report.Path(string(s.Path)), On: s.On, Every: s.Every, Until: s.Until}
}

// changeStagings stores, and puts in force, what fn makes of the stagings.
func (e *Engine) changeStagings(fn func([]staging) []staging) error {
	e.applying.Lock()
	defer e.applying.Unlock()
	record, err := e.readInForce()
	if err != nil {
		return err
	}
	record.Stagings = fn(record.Stagings)
	return e.putInForce(record, e.objectives.Load())
}

// Release ends the stagings of a name. Their copies stay, as a cache.
func (e *Engine) Release(name string) (ended []report.Staging, err error) {
	err = e.changeStagings(func(all []staging) []staging {
		return slices.DeleteFunc(all, func(s staging) bool {
			if s.Name == name {
				ended = append(ended, s.describe())
			}
			return s.Name == name
		})
	})
	if err == nil && ended == nil {
		err = noSuchStaging(name)
	}
	return ended, err
}

func noSuchStaging(name string) error {
	return report.BadInput("no staging is called %q; it may have expired, and `mds stage --list` shows the others", name)
}

func (e *Engine) expireStagings(ctx context.Context) {
	expired := func(s staging) bool { return time.Now().After(s.Until) }
	for nap.Sleep(ctx, e.opts.Timing.Tick) {
		if all, _ := e.stagings.list(); slices.ContainsFunc(all, expired) {
			if err := e.changeStagings(func(all []staging) []staging { return slices.DeleteFunc(all, expired) }); err != nil {
				e.log.Warn("cannot end a staging; will try again", "error", err)
			}
		}
	}
}

// Stagings lists those in force.
func (e *Engine) Stagings() []report.Staging {
	records, _ := e.stagings.list()
	all := make([]report.Staging, len(records))
	for i, s := range records {
		all[i] = s.describe()
	}
	return all
}

// Staged says how far the stagings of a name have got. It reads the records of all their files.
func (e *Engine) Staged(ctx context.Context, name string) (progress report.Staged, err error) {
	records, asked := e.stagings.list()
	o := e.observe(ctx, e.objectives.Load())
	for i, s := range records {
		if s.Name != name {
			continue
		}
		progress.Name = name
		top, err := tree.Find(e.ns, string(s.Path))
		if err == nil {
			err = tree.WalkScanned(ctx, e.ns, top, func(f tree.File) error { return o.countStaged(f, asked[i], &progress) })
		}
		if err != nil {
			return progress, err
		}
	}
	if progress.Name == "" {
		return progress, noSuchStaging(name)
	}
	return progress, nil
}

func (o *observer) countStaged(f tree.File, asked *objectives.Objective, p *report.Staged) error {
	p.Files, p.Bytes = p.Files+1, p.Bytes+f.Size
	if f.Intent == nil && o.e.volumes.picture().cluster.Meets(o.e.describe(f.Inode), asked) {
		p.FilesDone, p.BytesDone = p.FilesDone+1, p.BytesDone+f.Size
		return nil
	}
	if p.Reason != "" {
		return nil
	}
	v, err := o.judge(f)
	p.Reason = report.Path(f.Path) + ": " + v.reason
	return err
}
