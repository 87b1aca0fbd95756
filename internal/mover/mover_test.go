package mover

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

const source, target = 1, 2

var errAway = errors.New("the mds is away")

// scripted is an mds with one job. It misses the first report.
type scripted struct {
	jobs    chan job.Job
	lease   time.Duration
	verdict job.Verdict
	reports atomic.Int32
	result  atomic.Pointer[job.Result]
}

func volume(name string) job.Volume { return job.Volume{Spec: tiers.Spec{Name: name}} }

func (s *scripted) Volumes(context.Context) ([]job.Volume, error) {
	return []job.Volume{volume("gpu1"), volume("nas")}, nil
}

func (s *scripted) Lease(ctx context.Context, _ job.Request) (job.Grant, error) {
	select {
	case j := <-s.jobs:
		return job.Grant{Jobs: []job.Job{j}, Lease: s.lease}, nil
	case <-time.After(time.Millisecond):
		return job.Grant{Lease: s.lease}, ctx.Err()
	}
}

func (s *scripted) Heartbeat(context.Context, job.Heartbeat) (job.Orders, error) {
	return job.Orders{}, errAway
}

func (s *scripted) Report(_ context.Context, result job.Result) (job.Verdict, error) {
	if s.reports.Add(1) == 1 {
		return job.Refused, errAway
	}
	s.result.Store(&result)
	return s.verdict, nil
}

func newDisks(t *testing.T) rig.Disks {
	disks := rig.NewDisks()
	for _, disk := range disks {
		if _, err := disk.Claim(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if err := disks["gpu1"].Put(t.Context(), source, strings.NewReader("bytes"), 5); err != nil {
		t.Fatal(err)
	}
	return disks
}

func start(t *testing.T, opts Options) *Mover {
	opts.Log = rig.Quiet
	if opts.OpenLocal == nil {
		opts.OpenLocal = func(tiers.Spec, tiers.Marker) (tiers.Volume, bool) { return nil, false }
	}
	m := New(opts)
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return m
}

func (s *scripted) runJob(t *testing.T, m *Mover) job.Result {
	s.jobs <- job.Job{ID: target, Path: "/ai/a", From: volume("gpu1"), Source: source, To: volume("nas"), Size: 5}
	testenv.Eventually(t, "the job to end", func() bool { return m.Status().Done+m.Status().Failed == 1 })
	return *s.result.Load()
}

func TestTargetIsRemovedOnlyAfterARefusal(t *testing.T) {
	for verdict, objects := range map[job.Verdict]int{job.Committed: 1, job.Unknown: 1, job.Refused: 0} {
		t.Run(string(verdict), func(t *testing.T) {
			disks, mds := newDisks(t), &scripted{jobs: make(chan job.Job), lease: time.Hour, verdict: verdict}
			m := start(t, Options{Coordinator: mds, Open: disks.Open})
			result := mds.runJob(t, m)
			if got := len(disks["nas"].IDs()); got != objects || result.Checksum == 0 || (m.Jobs()[0].State == "done") != (verdict == job.Committed) {
				t.Errorf("%d objects are left, want %d; result %+v, jobs %+v", got, objects, result, m.Jobs())
			}
		})
	}
}

func TestFaultsAreToldApart(t *testing.T) {
	for want, spoil := range map[job.Fault]func(rig.Disks){
		job.Damaged: func(d rig.Disks) { _ = d["gpu1"].Remove(context.Background(), source) },
		job.Full:    func(d rig.Disks) { d["nas"].SetCapacity(2) },
		job.Target:  func(d rig.Disks) { d["nas"].SetHook(func(string, uint64) error { return errors.New("EIO") }) },
		job.Stopped: func(d rig.Disks) { d["nas"].SetDown(true) },
	} {
		t.Run(string(want), func(t *testing.T) {
			disks, mds := newDisks(t), &scripted{jobs: make(chan job.Job), lease: time.Hour, verdict: job.Refused}
			spoil(disks)
			m := start(t, Options{Coordinator: mds, Open: disks.Open})
			if result := mds.runJob(t, m); result.Fault != want || result.Error == "" {
				t.Errorf("result %+v", result)
			}
		})
	}
}

// stalled is a volume whose Put ends only with its context.
type stalled struct{ *memvol.Volume }

func (stalled) Put(ctx context.Context, _ uint64, _ io.Reader, _ int64) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

func TestCopyStopsWhenItsLeaseCannotBeRenewed(t *testing.T) {
	disks, mds := newDisks(t), &scripted{jobs: make(chan job.Job), lease: 20 * time.Millisecond, verdict: job.Refused}
	m := start(t, Options{Coordinator: mds, Open: func(spec tiers.Spec, _ tiers.Marker) (tiers.Volume, error) {
		return stalled{disks[spec.Name]}, nil
	}})
	if result := mds.runJob(t, m); result.Fault != job.Stopped || !strings.Contains(result.Error, "lease lapsed") {
		t.Errorf("result %+v", result)
	}
}

func TestLocalVolumeIsFoundLaterAndPreferred(t *testing.T) {
	disks, mds := newDisks(t), &scripted{jobs: make(chan job.Job), lease: time.Hour, verdict: job.Committed}
	var looks atomic.Int32
	m := start(t, Options{
		Coordinator: mds, Recheck: time.Millisecond,
		Open: func(spec tiers.Spec, _ tiers.Marker) (tiers.Volume, error) {
			if spec.Name == "gpu1" {
				return nil, errors.New("not over the network")
			}
			return disks[spec.Name], nil
		},
		OpenLocal: func(spec tiers.Spec, _ tiers.Marker) (tiers.Volume, bool) {
			return disks[spec.Name], spec.Name == "gpu1" && looks.Add(1) > 3
		},
	})
	testenv.Eventually(t, "gpu1 to be local", func() bool { return slices.Equal(m.Status().LocalVolumes, []string{"gpu1"}) })
	if result := mds.runJob(t, m); result.Fault != "" || m.Status().BytesMoved != 5 {
		t.Errorf("result %+v, status %+v", result, m.Status())
	}
}
