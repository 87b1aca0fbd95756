package tiers_test

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/tiers"
)

func newSet(t *testing.T, claimed func(uint32) error) *tiers.Set {
	set := tiers.NewSet(tiers.SetOptions{Log: slog.New(slog.DiscardHandler), Claimed: claimed})
	t.Cleanup(set.Close)
	return set
}

// elapse moves the clock of a synctest bubble, and lets all that is due happen.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func wantUp(t *testing.T, m *tiers.Member, want bool) {
	t.Helper()
	if h := m.Health(); h.Up != want || !h.Probed {
		t.Fatalf("health is %+v, want Up %v", h, want)
	}
}

func TestVolumeIsUpOnlyOnceItsClaimIsRecorded(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		diskFull := errors.New("the metadata disk is full")
		var records atomic.Int32
		set := newSet(t, func(uint32) error {
			if records.Add(1) == 1 {
				return diskFull
			}
			return nil
		})
		empty := set.Add(9, tiers.Spec{}, memvol.New(), true)
		fresh := set.Add(3, tiers.Spec{}, memvol.New(), false)
		set.Settle(t.Context())
		wantUp(t, fresh, false)
		wantError(t, fresh.Health().Err, diskFull)

		elapse(time.Minute)
		wantUp(t, fresh, true)
		wantError(t, empty.Health().Err, tiers.ErrWrongVolume)
		if records.Load() != 2 || fresh.Health().Space.Free == 0 {
			t.Errorf("%d records; health %+v", records.Load(), fresh.Health())
		}
		if !slices.Equal(set.All(), []*tiers.Member{fresh, empty}) || set.Get(9) != empty || set.Get(4) != nil {
			t.Errorf("the members are %v", set.All())
		}
	})
}

func TestWatchersSeeEachChange(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		set, v := newSet(t, nil), memvol.New()
		var mu sync.Mutex
		var seen []bool
		set.Watch(func(m *tiers.Member) {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, m.Health().Up)
		})
		m := set.Add(1, tiers.Spec{}, v, false)
		elapse(time.Second)
		v.SetDown(true)
		m.Suspect()
		synctest.Wait()
		wantUp(t, m, false)
		if since := m.Health().Since; !since.Equal(time.Now()) {
			t.Errorf("down since %v, at %v", since, time.Now())
		}
		m.SetLost(true)
		v.SetDown(false)
		elapse(time.Minute)
		m.SetLost(false)
		if want := []bool{true, false, false, true}; !slices.Equal(seen, want) {
			t.Errorf("watchers saw %v, want %v", seen, want)
		}
	})
}

// stuckVolume lets some probes time out, and blocks all, whatever their context, until released.
type stuckVolume struct {
	tiers.Volume
	timeouts, probes atomic.Int32
	released         chan struct{}
}

func (v *stuckVolume) Probe(ctx context.Context) (tiers.Space, error) {
	v.probes.Add(1)
	<-v.released
	if v.timeouts.Add(-1) >= 0 {
		<-ctx.Done()
	}
	return v.Volume.Probe(ctx)
}

func TestOnlyASecondTimeoutIsDown(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		set, v := newSet(t, nil), &stuckVolume{Volume: claim(t, memvol.New()), released: make(chan struct{})}
		close(v.released)
		var changes atomic.Int32
		set.Watch(func(*tiers.Member) { changes.Add(1) })
		m := set.Add(1, tiers.Spec{}, v, true)
		synctest.Wait()
		for _, step := range [][2]int32{{1, 1}, {1, 1}, {2, 3}} {
			v.timeouts.Store(step[0])
			elapse(time.Minute)
			wantUp(t, m, true)
			if got := changes.Load(); got != step[1] {
				t.Fatalf("%d changes after %d timeouts in a row, want %d", got, step[0], step[1])
			}
		}
	})
}

func TestHungVolumeStallsNothing(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		set, v := newSet(t, nil), &stuckVolume{Volume: claim(t, memvol.New()), released: make(chan struct{})}
		hung, other := set.Add(1, tiers.Spec{}, v, true), set.Add(2, tiers.Spec{}, memvol.New(), false)
		synctest.Wait()
		wantUp(t, other, true)
		set.Settle(t.Context())
		wantError(t, hung.Health().Err, tiers.ErrUnreachable)
		elapse(time.Minute)
		if n := v.probes.Load(); n != 1 {
			t.Errorf("%d probes piled up", n)
		}
		close(v.released)
		elapse(3 * time.Second)
		wantUp(t, hung, true)
	})
}

func TestHostOf(t *testing.T) {
	set := newSet(t, nil)
	for id, spec := range []tiers.Spec{
		{Host: "gpu1.a.example", Addresses: []string{"10.0.0.1"}, Aliases: []string{"10.8.0.0/16"}},
		{Host: "gpu2", Aliases: []string{"10.8.2.0/24", "10.0.0.3", "pod-7"}},
		{Host: "10.0.0.3"},
		{Host: "10.0.0.4"},
		{Host: "behind-nat", Addresses: []string{"10.0.0.1"}},
		{Host: "127.0.0.1"},
		{Host: "head", URL: "/srv/scratch"},
		{URL: "s3://bucket"},
	} {
		v := memvol.New()
		v.SetEndpoint(tiers.Endpoint{Addresses: []netip.AddrPort{netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 5, 0, byte(id)}), 2049)}})
		set.Add(uint32(id), spec, v, false)
	}
	set.Settle(t.Context())
	for _, c := range []struct{ addr, name, want string }{
		{"10.8.9.9", "gpu2", "gpu1.a.example"},
		{"10.8.2.9", "", "gpu2"},
		{"10.0.0.3", "", "gpu2"},
		{"10.0.0.1", "POD-7.cluster.local", "gpu2"},
		{"::ffff:10.0.0.1", "gpu2", "gpu1.a.example"},
		{"10.0.0.1", "behind-nat", "behind-nat"},
		{"10.0.0.4", "", "10.0.0.4"},
		{"10.5.0.1", "", "gpu2"},
		{"10.9.9.9", "GPU1", "gpu1.a.example"},
		{"10.9.9.9", "gpu2.b.example.", "gpu2"},
		{"10.9.9.9", "gpu1.b.example", ""},
		{"10.9.9.9", "10", ""},
		{"10.9.9.9", "", ""},
		{"127.0.0.1", "unknown", "head"},
		{"::1", "", "head"},
		{"127.0.0.1", "gpu2", "gpu2"},
	} {
		if got := set.HostOf(netip.MustParseAddr(c.addr), c.name); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestRemovedVolumeIsStillFoundAndNoLongerProbed(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		set, disk := newSet(t, nil), memvol.New()
		disk.SetDown(true)
		m := set.Add(3, tiers.Spec{Host: "gpu1"}, disk, false)
		set.Settle(t.Context())
		m.SetLost(true)
		var told atomic.Int32
		set.Watch(func(*tiers.Member) { told.Add(1) })
		set.Remove(3, m.Spec)
		set.Remove(4, tiers.Spec{Host: "gpu2"})
		elapse(time.Minute)
		if len(set.All()) != 0 || set.Get(3) != m || m.Health().Err != nil || told.Load() != 2 {
			t.Errorf("%d members, %d notices, health %+v", len(set.All()), told.Load(), m.Health())
		}
		earlier := set.Get(4)
		_, err := earlier.Volume.Stat(t.Context(), tiers.Object{ID: 1})
		if wantError(t, err, tiers.ErrUnreachable); !earlier.Health().Lost || earlier.Spec.Host != "gpu2" {
			t.Errorf("one that was never added: %+v", earlier.Health())
		}
	})
}
