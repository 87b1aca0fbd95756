package access

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// believed is how long the mds's word on a token stands before it is asked again.
	believed = 10 * time.Second
	// remembered is how long it stands while the mds does not answer, which is when a mover's metrics matter.
	remembered   = 24 * time.Hour
	maxQuestions = 8
)

// Referee identifies tokens for a mover, which has no secret, by asking the mds.
type Referee struct {
	ask    func(ctx context.Context, token string) (Role, error)
	asking chan struct{} // bounds what strangers can have a mover ask

	mu    sync.Mutex
	known map[digest]word // only of good tokens, so it stays small
}

type word struct {
	role  Role
	given time.Time
}

// NewReferee takes a function that returns the zero Role for a wrong token, and an error if it cannot tell.
func NewReferee(ask func(ctx context.Context, token string) (Role, error)) *Referee {
	return &Referee{ask: ask, asking: make(chan struct{}, maxQuestions), known: map[digest]word{}}
}

// Identify returns the role that a token proves.
func (r *Referee) Identify(ctx context.Context, token string) (Role, error) {
	hash := digestOf(token)
	r.mu.Lock()
	last, known := r.known[hash]
	r.mu.Unlock()
	if known && time.Since(last.given) < believed {
		return last.role, nil
	}
	if !known { // so a flood of wrong tokens cannot keep one that was ended from being checked
		select {
		case r.asking <- struct{}{}:
			defer func() { <-r.asking }()
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	role, err := r.ask(ctx, token)
	switch {
	case err != nil && known && time.Since(last.given) < remembered:
		return last.role, nil
	case err != nil:
		return "", errors.New("the mds does not answer, so only the mover's own token can be checked")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.known, hash); role != "" {
		r.known[hash] = word{role, time.Now()}
	}
	return role, nil
}
