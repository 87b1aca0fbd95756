package load

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// prefetch is the batches that may wait for each accelerator.
	prefetch = 2
	// leastSteps keeps what was read ahead in the first step a small part of a trial.
	leastSteps = 20
)

// Trial is a training run with some number of accelerators. Its first step is left out of every field.
type Trial struct {
	Accelerators int     `json:"accelerators"`
	Utilisation  float64 `json:"utilisation"` // compute time over run time
	Passed       bool    `json:"passed"`
	Steps        int     `json:"steps"`
	Seconds      float64 `json:"seconds"`
	Bytes        int64   `json:"bytes"`
}

// queue holds a token for each sample that is ready for one accelerator.
type queue chan struct{}

func (t training) trial(ctx context.Context, accelerators int) (Trial, error) {
	steps := max(leastSteps, int(t.opts.Trial/t.model.step))
	defer t.stage(fmt.Sprintf("trying %d", accelerators), int64(steps))()
	if err := t.evictAll(ctx); err != nil {
		return Trial{}, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	var threads sync.WaitGroup
	defer threads.Wait()
	defer stop(nil)

	queues := make([]queue, accelerators)
	for i := range queues {
		queues[i] = make(queue, prefetch*t.model.batch)
	}
	order, readers := t.shuffled(), accelerators*t.model.readers
	for i := range readers {
		from, to := i*t.samples()/readers, (i+1)*t.samples()/readers
		threads.Go(func() { stop(t.feed(ctx, queues[i/t.model.readers], order, from, to)) })
	}
	return t.compute(ctx, queues, steps)
}

// feed reads one reader's share of the samples, round and round, until it fails or is stopped.
func (t training) feed(ctx context.Context, q queue, order []int, from, to int) error {
	m := t.model
	buf := make([]byte, min(m.sample, chunk))
	for lap := 0; ; lap++ {
		for next := from; next < to; {
			file, first := order[next/m.perFile], next%m.perFile
			n := min(m.perFile-first, to-next)
			at, length := int64(first)*m.sample, int64(n)*m.sample
			if lap > 0 {
				if err := t.reader(file).Evict(t.path(file), at, length); err != nil {
					return err
				}
			}
			if err := t.opened(ctx, file, func(f File) error { return t.deliver(ctx, q, f, file, at, at+length, buf) }); err != nil {
				return err
			}
			next += n
		}
	}
}

func (t training) deliver(ctx context.Context, q queue, f File, file int, at, end int64, buf []byte) error {
	for ; at < end; at += t.model.sample {
		if err := t.readRange(ctx, f, file, at, t.model.sample, buf); err != nil {
			return err
		}
		select {
		case q <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// compute stands for all the accelerators: behind a barrier, a step ends one step's time after the
// last of them has its batch. It gives up once the pass mark is out of reach.
func (t training) compute(ctx context.Context, queues []queue, steps int) (Trial, error) {
	m := t.model
	if err := m.advance(ctx, queues, new(time.Duration)); err != nil {
		return Trial{}, err
	}
	trial, began := Trial{Accelerators: len(queues), Passed: true}, time.Now()
	mayWait := time.Duration(float64(steps) * float64(m.step) * (1/m.pass - 1))
	var overslept time.Duration
	for trial.Steps < steps && trial.Passed {
		if err := m.advance(ctx, queues, &overslept); err != nil {
			return Trial{}, err
		}
		t.done.Add(1)
		trial.Steps++
		ran, computed := time.Since(began), time.Duration(trial.Steps)*m.step
		trial.Seconds, trial.Utilisation, trial.Passed = ran.Seconds(), float64(computed)/float64(ran), ran-computed <= mayWait
	}
	trial.Bytes = int64(trial.Steps*len(queues)*m.batch) * m.sample
	return trial, nil
}

// advance takes one step. A timer may be a millisecond late, which is much of a short step and no
// fault of the storage, so the next sleep is shorter by as much.
func (m model) advance(ctx context.Context, queues []queue, overslept *time.Duration) error {
	for _, q := range queues {
		for range m.batch {
			select {
			case <-q:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	began := time.Now()
	select {
	case <-time.After(m.step - *overslept):
		*overslept += time.Since(began) - m.step
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
