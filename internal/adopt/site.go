package adopt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// parallelFolders is how many folders a pass works on at once; most are waiting for a commit. As many again may
// be listed for those who wait.
const parallelFolders = 128

// site is one adopted source while the mds runs. All that it holds in memory can be lost.
type site struct {
	*reader
	opts    *Options
	ns      *namespace.Namespace
	log     *slog.Logger
	member  *tiers.Member
	volume  namespace.VolumeID
	share   namespace.ShareID
	root    namespace.ID
	limiter *rate.Limiter

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	passing atomic.Bool
	stalled atomic.Pointer[failure]
	urgent  chan struct{} // a semaphore

	mu       sync.Mutex
	jobs     map[namespace.ID]*job
	failures map[namespace.ID]failure
}

// job is the scan of a folder, which all who need it share.
type job struct {
	hurry context.CancelFunc
	done  chan struct{}
	err   error
}

type failure struct {
	err   error
	since time.Time
}

// limit sets a limiter to a rate, in steps of a tenth of a second.
func limit(l *rate.Limiter, perSecond int64) *rate.Limiter {
	if perSecond == 0 {
		l.SetLimit(rate.Inf)
		l.SetBurst(batchSize)
	} else {
		l.SetLimit(rate.Limit(perSecond))
		l.SetBurst(int(max(perSecond/10, 1)))
	}
	return l
}

func (s *site) apply(with settings) {
	s.settings.Store(&with)
	limit(s.limiter, with.Rate)
}

// begin counts in a goroutine, unless the site has been stopped.
func (s *site) begin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.running.Add(1)
	return true
}

func (s *site) stop() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.running.Wait()
}

// stall records why the source as a whole fails, or with nil that it answers.
func (s *site) stall(err error) {
	switch was := s.stalled.Load(); {
	case s.ctx.Err() != nil:
	case err == nil:
		s.stalled.Store(nil)
	case was == nil:
		s.log.Warn("a scan has to wait", "error", err)
		s.stalled.Store(&failure{err, time.Now()})
	default:
		s.stalled.Store(&failure{err, was.since})
	}
}

// join returns the job for a folder, and starts it if there is none. The caller holds mu.
func (s *site) join(id namespace.ID, urgent bool) *job {
	j := s.jobs[id]
	if j == nil {
		unhurried, hurry := context.WithCancel(s.ctx)
		j = &job{hurry: hurry, done: make(chan struct{})}
		s.jobs[id] = j
		s.running.Go(func() {
			if urgent {
				s.urgent <- struct{}{}
				defer func() { <-s.urgent }()
			}
			s.end(id, j, s.scanFolder(unhurried, id))
		})
	}
	if urgent {
		j.hurry()
	}
	return j
}

func (s *site) end(id namespace.ID, j *job, err error) {
	const mostFailures = 4096
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.jobs, id); err != nil {
		if len(s.failures) == mostFailures {
			clear(s.failures)
		}
		s.failures[id] = failure{err, time.Now()}
	}
	j.err = err
	j.hurry()
	close(j.done)
}

// hasten implements namespace.Scanner. A failure is remembered for long enough that those who were told to try
// later hear of it.
func (s *site) hasten(id namespace.ID) (<-chan struct{}, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.failures, func(_ namespace.ID, f failure) bool { return time.Since(f.since) > s.patience/2 })
	err := s.failures[id].err
	switch stalled := s.stalled.Load(); {
	case s.ctx.Err() != nil:
		return nil, nil
	case s.member.Health().Lost:
		err = errors.New("the volume is lost")
	case stalled != nil && time.Since(stalled.since) > s.patience:
		err = stalled.err
	}
	if err != nil { // not wrapped, since what the source lacks or forbids says nothing of the caller's names or rights
		return nil, fmt.Errorf("a folder of source %s cannot be scanned: %s", s.member.Spec.Name, err.Error())
	}
	return s.join(id, true).done, nil
}
