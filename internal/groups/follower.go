package groups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/report"
)

// Follower is the end of a group other than main.
type Follower struct {
	*board
	parts Parts
	hooks Hooks
	// turn is held from a fetch until its records are in force, so that older ones never follow newer.
	turn chan struct{}

	mu          sync.Mutex // guards the fields below
	revision    string     // that is in force; empty to fetch again
	differences fleet.Differences
	trouble     error
}

// Hooks are what a follower calls in its server.
type Hooks struct {
	// Followed puts in force the settings that have been copied.
	Followed func() error
	// Mourn lists what the loss of volumes has cost this group.
	Mourn func(context.Context, []namespace.Volume) (report.Loss, error)
}

// NewFollower returns the end of the group of that name.
func NewFollower(opts Options, name string) *Follower {
	return &Follower{board: newBoard(opts, name), turn: make(chan struct{}, 1)}
}

// errAway marks a failure to reach main.
var errAway = errors.New("the group main has not answered")

// Join returns once the group has the shares of those names, and may serve them. It waits for main only if main
// has not confirmed them all before.
func (f *Follower) Join(ctx context.Context, shares []string) error {
	confirmed := f.confirmed(shares)
	for said := false; ; said = true {
		err := f.join(ctx, shares, confirmed)
		switch {
		case !errors.Is(err, errAway):
			return err
		case confirmed:
			f.Log.Warn("serving from this group's copy of main's records", "error", err)
			return nil
		case !said:
			f.Log.Info("waiting for the group main", "reason", err)
		}
		if !nap.Sleep(ctx, f.Tick) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

func (f *Follower) confirmed(shares []string) bool {
	all, err := f.Namespace.Placements()
	return err == nil && f.Namespace.Group() == f.name && !slices.ContainsFunc(shares, func(name string) bool {
		return !slices.ContainsFunc(all, func(p namespace.Placement) bool { return p.Name == name && p.Group == f.name && p.Made })
	})
}

// join makes the roots before main records that they are made, and serves only after. So main may give a share that
// is not made to another group, and can tell a store that has lost one from a store that never had it.
func (f *Follower) join(ctx context.Context, shares []string, confirmed bool) error {
	if confirmed { // a takeover has little time
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.Patience/10)
		defer cancel()
	}
	if err := f.copyRecords(ctx); err != nil {
		return err
	}
	for _, name := range shares {
		if _, err := f.Namespace.AddShare(name); err != nil {
			return err
		}
	}
	if _, err := f.report(ctx, standing{}); err != nil || f.confirmed(shares) {
		return err
	}
	return f.copyRecords(ctx)
}

func (f *Follower) copyRecords(ctx context.Context) error {
	r, err := f.fetch(ctx)
	if err != nil {
		return err
	}
	return f.Namespace.Follow(f.name, *r.Records)
}

func (f *Follower) fetch(ctx context.Context) (reply, error) {
	r, err := f.sendQuick(ctx, config.MainGroup, message{Fetch: true})
	if err == nil && r.Records == nil {
		err = errors.New("its reply has no records")
	}
	return r, away(err)
}

// away leaves a refusal as it is: waiting does not mend that.
func away(err error) error {
	if err == nil || report.IsBadInput(err) {
		return err
	}
	return fmt.Errorf("%w: %w", errAway, err)
}

func (f *Follower) report(ctx context.Context, s standing) (r reply, err error) {
	if s.Held, err = f.Namespace.Shares(); err != nil {
		return r, err
	}
	if r, err = f.sendQuick(ctx, config.MainGroup, message{Report: &s}); err != nil {
		return r, away(err)
	}
	if f.replace(r.Board); r.Objection != "" {
		err = errors.New(r.Objection)
	}
	return r, err
}

// Start comes after Join, and before all else.
func (f *Follower) Start(parts Parts, hooks Hooks) { f.parts, f.hooks = parts, hooks }

// Run follows main until ctx ends. It fails if main gives away a share that this group holds, and the server must then stop.
func (f *Follower) Run(ctx context.Context) error {
	defer f.save()
	for {
		err := errors.Join(f.exchange(ctx), f.Weigh(f.parts.Volumes))
		if ctx.Err() != nil {
			return nil
		}
		if errors.Is(err, namespace.ErrDisputed) {
			return err
		}
		if f.noteTrouble(err); !nap.Sleep(ctx, f.Tick) {
			return nil
		}
	}
}

func (f *Follower) noteTrouble(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil && f.trouble == nil {
		f.Log.Warn("cannot follow the group main; will try again", "error", err)
	} else if err == nil && f.trouble != nil {
		f.Log.Info("following the group main again")
	}
	f.trouble = err
}

func (f *Follower) exchange(ctx context.Context) error {
	f.mu.Lock()
	revision, unknown := f.revision, f.differences.Unknown
	f.mu.Unlock()
	r, err := f.report(ctx, standing{Unknown: unknown, Loads: f.parts.Loads()})
	if r.Revision != "" && r.Revision != revision {
		err = errors.Join(err, f.CatchUp(ctx))
	}
	return err
}

// CatchUp puts in force all that main has recorded by now.
func (f *Follower) CatchUp(ctx context.Context) error {
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	r, err := f.fetch(ctx)
	if err != nil || f.hasInForce(r.Revision) {
		return err
	}
	// One volume that cannot be opened must not hold back the tokens or the objectives.
	err = errors.Join(f.parts.Fleet.Follow(*r.Records), f.hooks.Followed())
	differences, failure := f.parts.Fleet.Compare(r.Records.Volumes)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.revision, f.differences = r.Revision, differences; err != nil || failure != nil || differences.Lingering {
		f.revision = ""
	}
	return errors.Join(err, failure)
}

func (f *Follower) hasInForce(revision string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.revision == revision
}

// Handle answers main.
func (f *Follower) Handle(ctx context.Context, text []byte) ([]byte, error) {
	return f.receive(text, func(m message) (r reply, err error) {
		if m.Order == nil {
			return r, nil
		}
		if err := f.CatchUp(ctx); err != nil {
			return r, err
		}
		if r.Answer, err = f.parts.Fleet.Obey(ctx, *m.Order, f.hooks.Mourn); m.Order.Verb == fleet.Retire {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.revision = "" // for the warning, if main gets no further
		}
		return r, err
	})
}

// Enroll has main record a source, and follows.
func (f *Follower) Enroll(ctx context.Context, e fleet.Enrollment) (namespace.VolumeID, error) {
	r, err := f.sendSlow(ctx, config.MainGroup, message{Enroll: &e})
	if err != nil {
		return 0, away(err)
	}
	return r.Volume, f.CatchUp(ctx)
}

// Warnings says where the group is not in step with main.
func (f *Follower) Warnings() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	warnings := slices.Clone(f.differences.Warnings)
	if f.trouble != nil {
		warnings = append(warnings, fmt.Sprintf("group %s serves from its copy of main's records, which may be old: %v", f.name, f.trouble))
	}
	return warnings
}
