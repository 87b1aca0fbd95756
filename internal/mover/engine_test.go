package mover_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

const mib = 1 << 20

// site is a real engine and its movers. Its tests run in a synctest bubble, where time is only counted.
type site struct {
	*rig.Rig
	t      *testing.T
	disks  rig.Disks
	engine *policies.Engine
	// traffic counts what movers read and write on each volume.
	traffic map[string]*atomic.Int64
}

type noClients struct{}

func (noClients) InUse(namespace.ID) bool { return false }

func (noClients) Recall(context.Context, namespace.ID) error { return nil }

// newSite wants every file on nas too.
func newSite(t *testing.T, bandwidth map[string]int64) *site {
	s := &site{Rig: rig.New(t, nil), t: t, disks: rig.NewDisks(), traffic: map[string]*atomic.Int64{}}
	specs := rig.Specs()
	for i, spec := range specs {
		specs[i].Bandwidth, s.traffic[spec.Name] = bandwidth[spec.Name], new(atomic.Int64)
	}
	s.Attach(s.disks, specs...)
	var err error
	s.engine, err = policies.New(policies.Options{Namespace: s.Namespace, Volumes: s.Volumes, RepairAfter: time.Hour, Log: rig.Quiet})
	s.Must(err)
	s.engine.Start(noClients{})
	t.Cleanup(s.engine.Close)
	_, err = s.engine.Apply("test.yaml", []byte("objectives: [{name: a, place_on: nas}]"))
	s.Must(err)
	return s
}

func run(t *testing.T, opts mover.Options) *mover.Mover {
	opts.Log = rig.Quiet
	m := mover.New(opts)
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return m
}

func nothingLocal(tiers.Spec, tiers.Marker) (tiers.Volume, bool) { return nil, false }

func (s *site) startMover(name string, jobs int) *mover.Mover {
	return run(s.t, mover.Options{
		Coordinator: s.engine, Name: name, Jobs: jobs, OpenLocal: nothingLocal,
		Open: func(spec tiers.Spec, _ tiers.Marker) (tiers.Volume, error) {
			return counted{s.disks[spec.Name], s.traffic[spec.Name]}, nil
		},
	})
}

func (s *site) copied(path string) bool { return strings.HasSuffix(s.On(path), "nas") }

// counted counts the bytes that pass, and fails a stream while its volume is down.
type counted struct {
	tiers.Volume
	bytes *atomic.Int64
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func (v counted) count(ctx context.Context, r io.Reader) io.Reader {
	return readFunc(func(p []byte) (int, error) {
		if _, err := v.Probe(ctx); err != nil {
			return 0, err
		}
		n, err := r.Read(p)
		v.bytes.Add(int64(n))
		return n, err
	})
}

func (v counted) Get(ctx context.Context, obj tiers.Object, offset, length int64) (io.ReadCloser, error) {
	body, err := v.Volume.Get(ctx, obj, offset, length)
	return io.NopCloser(v.count(ctx, body)), err
}

func (v counted) Put(ctx context.Context, id uint64, src io.Reader, size int64) error {
	return v.Volume.Put(ctx, id, v.count(ctx, src), size)
}

func TestMoversShareAVolumesBandwidth(t *testing.T) {
	const files, size, seconds = 6, 2 * mib, 4
	for volume, passes := range map[string]int64{"gpu1": 1, "nas": 2} {
		t.Run(volume, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				total := files * size * passes
				limit := total / seconds
				s := newSite(t, map[string]int64{volume: limit})
				for i := range files {
					s.Write(fmt.Sprint("/ai/", i), "gpu1", strings.Repeat("x", size))
				}
				movers := []*mover.Mover{s.startMover("a", 2), s.startMover("b", 2), s.startMover("c", 2)}
				done := func() (n int64) {
					for _, m := range movers {
						n += m.Status().Done
					}
					return n
				}
				for start := time.Now(); done() < files; time.Sleep(50 * time.Millisecond) {
					elapsed, passed := time.Since(start).Seconds(), s.traffic[volume].Load()
					if float64(passed) > float64(limit)*(elapsed+0.2) || elapsed > seconds*1.05 {
						t.Fatalf("%d of %d bytes have passed after %.2f s, at a limit of %d", passed, total, elapsed, limit)
					}
				}
				if got := s.traffic[volume].Load(); got != total {
					t.Errorf("%d bytes passed, want %d", got, total)
				}
				if slices.ContainsFunc(movers, func(m *mover.Mover) bool { return m.Status().Done == 0 }) {
					t.Error("a mover had no share")
				}
			})
		})
	}
}

func TestSmallFileOvertakesThrottledOnes(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := newSite(t, map[string]int64{"nas": mib / 10})
		for i := range 6 {
			s.Write(fmt.Sprint("/ai/", i), "gpu1", strings.Repeat("x", mib))
		}
		m := s.startMover("a", 4)
		time.Sleep(time.Second)
		s.Write("/ai/small", "gpu1", "small")
		time.Sleep(time.Second)
		if status := m.Status(); !s.copied("/ai/small") || status.Done != 1 || status.Running != 2 {
			t.Errorf("the small file is on %q, and the mover says %+v", s.On("/ai/small"), status)
		}
	})
}

func TestMoverRunsManyJobsAtOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const files = 60
		s, release := newSite(t, nil), make(chan struct{})
		for i := range files {
			s.Write(fmt.Sprint("/ai/", i), "gpu1", "bytes")
		}
		var atOnce atomic.Int32
		s.disks["nas"].SetHook(func(op string, _ uint64) error {
			if op == "put" {
				atOnce.Add(1)
				<-release
			}
			return nil
		})
		m := s.startMover("a", 64)
		time.Sleep(time.Second)
		if got := atOnce.Load(); got != 48 { // a quarter of the slots are kept for other volumes
			t.Errorf("%d copies run at once", got)
		}
		close(release)
		testenv.Eventually(t, "the copies", func() bool { return m.Status().Done == files })
	})
}

func TestLargeCopyShowsProgressAndOutlastsAnOutage(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const size, limit = 32 * mib, 4 * mib
		s := newSite(t, map[string]int64{"gpu1": limit})
		s.Write("/ai/large", "gpu1", strings.Repeat("x", size))
		m := s.startMover("a", 4)
		time.Sleep(6500 * time.Millisecond)
		for who, j := range map[string]int64{"the mover": m.Jobs()[0].Done, "the mds": s.engine.Jobs(0)[0].Done} {
			if j < 5*limit || j >= size {
				t.Errorf("%s says that %d bytes are done", who, j)
			}
		}
		if speed := m.Status().BytesPerSecond; speed < limit*9/10 || speed > limit*11/10 {
			t.Errorf("the speed is given as %d", speed)
		}
		s.disks["gpu1"].SetDown(true)
		time.Sleep(5 * time.Second)
		s.disks["gpu1"].SetDown(false)
		testenv.Eventually(t, "the copy", func() bool { return s.copied("/ai/large") })
		if read := s.traffic["gpu1"].Load(); read != size || m.Status().Failed != 0 {
			t.Errorf("%d bytes were read for %d; jobs %+v", read, size, m.Jobs())
		}
	})
}

func TestLargeCopyStartsAgainFromAnotherSourceAfterALongOutage(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const size = 32 * mib
		s := newSite(t, map[string]int64{"nas": size})
		_, err := s.engine.Apply("test.yaml", []byte("objectives: [{name: a, place_on: gpu2}]"))
		s.Must(err)
		s.Write("/ai/large", "gpu1", strings.Repeat("x", size))
		m := s.startMover("a", 4)
		testenv.Eventually(t, "a second source", func() bool { return s.On("/ai/large") == "gpu1 gpu2" })
		_, err = s.engine.Apply("test.yaml", []byte("objectives: [{name: a, place_on: nas}]"))
		s.Must(err)
		testenv.Eventually(t, "the copy to begin", func() bool { return s.traffic["nas"].Load() > 0 })
		s.disks[m.Jobs()[0].From].SetDown(true)
		testenv.Eventually(t, "the copy", func() bool { return s.copied("/ai/large") })
		if failed, objects := m.Status().Failed, s.disks["nas"].IDs(); failed != 1 || len(objects) != 1 {
			t.Errorf("%d jobs failed, and the target holds %v", failed, objects)
		}
	})
}
