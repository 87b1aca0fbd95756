package groups

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
)

// Leader is main's end.
type Leader struct {
	*board
	parts    Parts
	settings []string
	// objectives returns the text of those in force.
	objectives func() ([]byte, error)
}

// NewLeader has the other groups copy the settings of those names, and the objectives.
func NewLeader(opts Options, settings []string, objectives func() ([]byte, error)) *Leader {
	return &Leader{board: newBoard(opts, config.MainGroup), settings: settings, objectives: objectives}
}

// Start comes before Handle and Run.
func (l *Leader) Start(parts Parts) { l.parts = parts }

// Run keeps the volumes aware of the other groups' load, until ctx ends.
func (l *Leader) Run(ctx context.Context) error {
	defer l.save()
	for nap.Sleep(ctx, l.Tick) {
		l.post(l.name, l.parts.Loads())
		if err := l.Weigh(l.parts.Volumes); err != nil && ctx.Err() == nil {
			l.Log.Warn("cannot add up the groups' load; will try again", "error", err)
		}
	}
	return nil
}

// Handle answers a follower.
func (l *Leader) Handle(ctx context.Context, text []byte) ([]byte, error) {
	return l.receive(text, func(m message) (r reply, err error) {
		switch {
		case m.Fetch:
			r.Records, r.Revision, err = l.records()
		case m.Report != nil:
			r, err = l.hear(m.From, m.Report)
		case m.Enroll != nil:
			r.Volume, err = l.parts.Fleet.Enroll(ctx, *m.Enroll)
		}
		return r, err
	})
}

func (l *Leader) records() (_ *namespace.Common, revision string, err error) {
	c, err := l.Namespace.Common(l.settings...)
	if err != nil {
		return nil, "", err
	}
	if c.Settings[ObjectivesSetting], err = l.objectives(); err != nil {
		return nil, "", err
	}
	sum := sha256.New()
	err = json.NewEncoder(sum).Encode(c)
	return &c, fmt.Sprintf("%x", sum.Sum(nil)), err
}

func (l *Leader) hear(group string, s *standing) (r reply, err error) {
	if err := l.confirm(group, s.Held); err != nil {
		r.Objection = err.Error()
	}
	if err := l.parts.Fleet.Learn(s.Unknown); err != nil {
		return r, err
	}
	if s.Loads != nil {
		l.post(group, s.Loads)
	}
	r.Board = l.read()
	_, r.Revision, err = l.records()
	return r, err
}

func (l *Leader) confirm(group string, held []namespace.Share) error {
	all, err := l.Namespace.Placements()
	unconfirmed := func(s namespace.Share) bool {
		return !slices.Contains(all, namespace.Placement{ID: s.ID, Name: s.Name, Group: group, Made: true})
	}
	if err != nil || !slices.ContainsFunc(held, unconfirmed) {
		return err
	}
	return l.Namespace.ConfirmShares(group, held)
}

// Ask gives an order to each other group that has a share on record, whether or not the configuration lists it.
func (l *Leader) Ask(ctx context.Context, order fleet.Order) []fleet.Answer {
	others, err := l.others()
	if err != nil {
		return []fleet.Answer{{Group: l.name, Shares: []string{""}, Err: fmt.Errorf("the groups' records cannot be read: %w", err)}}
	}
	answers := make([]fleet.Answer, len(others))
	var asking sync.WaitGroup
	for i, group := range slices.Sorted(maps.Keys(others)) {
		asking.Go(func() {
			r, err := l.sendSlow(ctx, group, message{Order: &order})
			if err != nil {
				r.Answer = fleet.Answer{Err: silent(group, err)}
			}
			r.Answer.Group, r.Answer.Shares = group, others[group]
			answers[i] = r.Answer
		})
	}
	asking.Wait()
	return answers
}
