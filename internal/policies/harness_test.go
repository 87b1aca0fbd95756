package policies

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	alsoOnNAS = "objectives: [{name: a, place_on: nas}]"
	onlyOnNAS = "objectives: [{name: a, confine_to: nas}]"
	twoCopies = "objectives: [{name: a, copies: 2}]"
)

var errInjected = errors.New("injected fault")

// fakeRecaller holds up the recalls of the files that a test names.
type fakeRecaller struct {
	mu    sync.Mutex
	calls map[namespace.ID]int
	held  map[namespace.ID]chan struct{}
}

func (f *fakeRecaller) Recall(ctx context.Context, id namespace.ID) error {
	f.mu.Lock()
	f.calls[id]++
	held := f.held[id]
	f.mu.Unlock()
	if held != nil {
		select {
		case <-held:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (f *fakeRecaller) InUse(namespace.ID) bool { return false }

func (f *fakeRecaller) hold(id namespace.ID) (release func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := make(chan struct{})
	f.held[id] = held
	return func() { close(held) }
}

func (f *fakeRecaller) count(id namespace.ID) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.calls[id]
}

type harness struct {
	*rig.Rig
	*Engine
	t        *testing.T
	disks    rig.Disks
	specs    []tiers.Spec
	options  Options
	recaller *fakeRecaller
	// failpoint, if set, runs at each of the store's commits.
	failpoint atomic.Pointer[func(step string) error]
	stops     []func()
}

// newHarness starts an engine with no mover. Only what a test shortens ever times out.
func newHarness(t *testing.T, adjust ...func(*harness)) *harness {
	t.Parallel()
	h := &harness{
		t: t, disks: rig.NewDisks(), specs: rig.Specs(),
		recaller: &fakeRecaller{calls: map[namespace.ID]int{}, held: map[namespace.ID]chan struct{}{}},
		options: Options{RepairAfter: time.Hour, Log: rig.Quiet, Timing: Timing{
			Tick: 5 * time.Millisecond, Lease: time.Hour, Settle: time.Millisecond, LocalWait: time.Hour, Backoff: time.Millisecond,
		}},
	}
	h.Rig = rig.New(t, func(step string) error {
		if fn := h.failpoint.Load(); fn != nil {
			return (*fn)(step)
		}
		return nil
	})
	for _, fn := range adjust {
		fn(h)
	}
	h.restart()
	t.Cleanup(h.stop)
	return h
}

func (h *harness) stop() {
	for _, stop := range h.stops {
		stop()
	}
	if h.stops = nil; h.Engine != nil {
		h.Close()
	}
}

// restart also stops the movers.
func (h *harness) restart() {
	h.stop()
	h.Attach(h.disks, h.specs...)
	h.options.Namespace, h.options.Volumes = h.Namespace, h.Rig.Volumes
	var err error
	h.Engine, err = New(h.options)
	h.Must(err)
	h.Start(h.recaller)
}

func (h *harness) startMover() *mover.Mover {
	m := mover.New(mover.Options{
		Coordinator: h.Engine, Name: "auto", Jobs: 8, Log: rig.Quiet, Open: h.disks.Open,
		OpenLocal: func(tiers.Spec, tiers.Marker) (tiers.Volume, bool) { return nil, false },
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(ctx) })
	h.stops = append(h.stops, cancel, running.Wait)
	return m
}

func (h *harness) apply(text string) {
	h.t.Helper()
	_, err := h.Apply("test.yaml", []byte(text))
	h.Must(err)
}

func (h *harness) eventually(what string, cond func() bool) {
	h.t.Helper()
	testenv.Eventually(h.t, what, cond)
}

func (h *harness) settle() {
	h.t.Helper()
	h.eventually("the engine to be idle", func() bool { return h.Idle(h.t.Context()) })
}

func (h *harness) auditor() *audit.Auditor {
	return &audit.Auditor{Namespace: h.Namespace, Volumes: h.Rig.Volumes}
}

// sound settles, and fails the test if anything is missing or has leaked.
func (h *harness) sound() {
	h.t.Helper()
	h.settle()
	result, err := h.auditor().Check(h.t.Context())
	if err != nil || !result.Sound {
		h.t.Fatalf("check: %v %q", err, result.Faults)
	}
	objects := 0
	for _, disk := range h.disks {
		objects += len(disk.IDs())
	}
	if int64(objects) != result.Copies {
		h.t.Fatalf("the volumes hold %d objects, and files name %d", objects, result.Copies)
	}
}

func (h *harness) status() report.Status {
	h.t.Helper()
	status, err := h.Status()
	h.Must(err)
	return status
}

func (h *harness) setDown(volume string, down bool) {
	h.t.Helper()
	h.disks[volume].SetDown(down)
	h.eventually(volume+"'s probe", func() bool { return h.Member(volume).Health().Up != down })
}

// offer returns the jobs that a mover would get now.
func (h *harness) offer(who job.Mover, most int) []job.Job {
	h.t.Helper()
	ctx, cancel := context.WithCancel(h.t.Context())
	cancel()
	grant, _ := h.Lease(ctx, job.Request{Mover: who, Max: most, Epoch: h.queue.volumeEpoch()})
	return grant.Jobs
}

// take leases one job, for the test to do by hand.
func (h *harness) take() (j job.Job) {
	h.t.Helper()
	h.eventually("a job", func() bool {
		for _, j = range h.offer(job.Mover{Name: "hand"}, 1) {
			return true
		}
		return false
	})
	return j
}

func (h *harness) perform(j job.Job) job.Result {
	h.t.Helper()
	sum, err := tiers.Copy(h.t.Context(), tiers.Transfer{
		From: h.disks[j.From.Spec.Name], Source: tiers.Object{ID: j.Source}, To: h.disks[j.To.Spec.Name], Target: j.ID, Size: j.Size, Want: j.Checksum,
	})
	h.Must(err)
	return job.Result{ID: j.ID, Checksum: sum}
}

func (h *harness) report(result job.Result, want job.Verdict) {
	h.t.Helper()
	if got, err := h.Report(h.t.Context(), result); err != nil || got != want {
		h.t.Fatalf("the report is answered %q, %v; want %q", got, err, want)
	}
}
