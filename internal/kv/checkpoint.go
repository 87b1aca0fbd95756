package kv

import (
	"errors"
	"fmt"
)

// checkpoint is the writing of the frozen layer to the database, which goes on beside the commits.
type checkpoint struct {
	position position     // that follows the frozen layer
	done     chan outcome // nil unless it is under way
}

type outcome struct {
	base *base
	err  error
}

// freeze sets the active layer aside, and turns to the other log. There must be no frozen layer.
func (b *Bolt) freeze() {
	s := b.state.Load()
	b.publish(state{frozen: new(s.active), base: s.base})
	b.checkpoint.position = b.position
	b.current = 1 - b.current
	b.logs[b.current].end = 0
}

// startCheckpoint sets about the frozen layer. Whole is for position.Whole.
func (b *Bolt) startCheckpoint(whole bool) {
	done, frozen, position := make(chan outcome, 1), b.state.Load().frozen, b.checkpoint.position
	b.checkpoint.done, position.Whole = done, whole
	go func() {
		if err := b.failpoint("checkpoint"); err != nil {
			done <- outcome{err: injected{err}}
			return
		}
		base, err := store(b.db, frozen, position)
		done <- outcome{base, err}
	}()
}

// injected is the error of a Failpoint.
type injected struct{ error }

func (e injected) Unwrap() error { return e.error }

// endCheckpoint frees the other log. After a failure its changes stay there, and in the frozen layer.
func (b *Bolt) endCheckpoint(o outcome) error {
	b.checkpoint.done = nil
	if _, pretended := errors.AsType[injected](o.err); pretended || errors.Is(o.err, ErrFull) {
		return o.err
	}
	if o.err != nil {
		return b.fail(o.err)
	}
	was := b.state.Load()
	b.publish(state{active: was.active, base: o.base})
	was.base.release()
	return nil
}

// drain returns once there is no frozen layer. It is what holds updates back when they outrun the
// checkpoints.
func (b *Bolt) drain() error {
	if b.checkpoint.done != nil {
		_ = b.endCheckpoint(<-b.checkpoint.done) // it gets another try
	}
	if err := b.failure(); err != nil || b.state.Load().frozen == nil {
		return err
	}
	b.startCheckpoint(false)
	return b.endCheckpoint(<-b.checkpoint.done)
}

// turnLogs goes on in the other log, and begins the checkpoint of this one.
func (b *Bolt) turnLogs(whole bool) error {
	if err := b.drain(); err != nil {
		return err
	}
	b.freeze()
	b.startCheckpoint(whole)
	return nil
}

// flush returns once the database holds every commit. Whole is for position.Whole.
func (b *Bolt) flush(whole bool) error {
	if err := b.turnLogs(whole); err != nil {
		return err
	}
	return b.endCheckpoint(<-b.checkpoint.done)
}

// wholeBase returns a base that needs no log, for the caller to release. The file itself is about to
// need them again, and must say so, or it would open without them.
func (b *Bolt) wholeBase() (*base, error) {
	if err := b.flush(true); err != nil {
		return nil, err
	}
	whole := b.state.Load().base.(*base)
	whole.acquire()
	if err := b.flush(false); err != nil {
		whole.release()
		return nil, err
	}
	return whole, nil
}

// fail stops the store for good: what the disk holds is no longer known.
func (b *Bolt) fail(cause error) error {
	// Not wrapped, since ErrFull promises that nothing has changed.
	err := fmt.Errorf("the metadata disk failed during a commit; restart the mds: %s", cause.Error())
	b.broken.Store(&err)
	return err
}

func (b *Bolt) failure() error {
	if err := b.broken.Load(); err != nil {
		return *err
	}
	return nil
}
