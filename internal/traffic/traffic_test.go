package traffic

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/report"
)

var gpu1, gpu2 = Host{Name: "gpu1"}, Host{Name: "gpu2"}

func read(n int64) report.Transfer { return report.Transfer{Read: report.Ways{Local: n}} }

func ask(t *testing.T, m *Meter, window time.Duration, host string) report.Traffic {
	t.Helper()
	got, err := m.Report(window, host)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

// wantSteps compares the steps that are not empty, by how far they are from the last.
func wantSteps(t *testing.T, got report.Traffic, want map[int]int64) {
	t.Helper()
	for i, step := range got.Steps {
		if back := steps - 1 - i; step != read(want[back]) {
			t.Errorf("%d steps of %d s ago: %+v, want %d", back, got.Step, step, want[back])
		}
	}
}

func TestBytesAgeThroughTheWindows(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		m := New()
		m.Add(gpu1, read(5))
		time.Sleep(30 * time.Second)
		m.Add(Host{Name: "gpu1", Addr: netip.MustParseAddr("10.0.0.1")}, read(7))
		m.Add(gpu2, read(100))
		wantSteps(t, ask(t, m, 10*time.Minute, ""), map[int]int64{3: 5, 0: 107})
		got := ask(t, m, 10*time.Minute, "gpu1")
		wantSteps(t, got, map[int]int64{3: 5, 0: 7})
		if fmt.Sprint(got.Hosts) != fmt.Sprint([]report.HostTraffic{{Name: "gpu2", Transfer: read(100)}, {Name: "gpu1", Transfer: read(12)}}) {
			t.Errorf("the hosts: %+v", got.Hosts)
		}

		time.Sleep(10 * time.Minute) // the same slot comes round
		m.Add(gpu1, read(1))
		wantSteps(t, ask(t, m, 10*time.Minute, ""), map[int]int64{0: 1})
		wantSteps(t, ask(t, m, time.Hour, ""), map[int]int64{10: 112, 0: 1})
		time.Sleep(25 * time.Hour)
		if got := ask(t, m, 24*time.Hour, ""); len(got.Hosts) > 0 {
			t.Errorf("after a day: %+v", got.Hosts)
		}
		if _, err := m.Report(time.Minute, ""); !report.IsBadInput(err) {
			t.Errorf("a window that is not kept: %v", err)
		}
	})
}

func TestSpreadLosesNoByte(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		m, start := New(), time.Now()
		time.Sleep(time.Minute)
		m.Add(gpu1, read(1))
		m.Spread(gpu1, read(1001), start.Add(5*time.Second), start.Add(25*time.Second))
		wantSteps(t, ask(t, m, 10*time.Minute, ""), map[int]int64{6: 250, 5: 500, 4: 251, 0: 1})

		// What lies before a window is left out of that one alone.
		time.Sleep(20 * time.Minute)
		m.Spread(gpu2, read(1<<47), start, start.Add(time.Minute))
		if short, long := ask(t, m, 10*time.Minute, ""), ask(t, m, time.Hour, ""); len(short.Hosts) > 0 || long.Hosts[0].Transfer != read(1<<47) {
			t.Errorf("10 minutes have %+v, and the hour %+v", short.Hosts, long.Hosts)
		}
	})
}

func TestHostsAreBounded(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		m := New()
		for i := range maxHosts + 10 {
			m.Add(Host{Addr: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})}, read(1))
		}
		if got := ask(t, m, time.Hour, "").Hosts; len(got) != maxHosts+1 || got[0].Name != others.Name || got[0].Transfer != read(10) {
			t.Errorf("%d hosts, and the first is %+v", len(got), got[0])
		}
		time.Sleep(25 * time.Hour)
		m.Add(gpu1, read(1))
		if got := ask(t, m, time.Hour, "").Hosts; len(m.hosts) != 1 || got[0].Name != "gpu1" {
			t.Errorf("a day later, %d hosts are kept: %+v", len(m.hosts), got)
		}
	})
}

func TestAnswersOfSeveralServersLineUp(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a := New()
		a.Add(gpu1, read(1))
		time.Sleep(10 * time.Second)
		b := New()
		a.Add(gpu1, read(2))
		b.Add(gpu1, read(4))
		b.Add(gpu2, read(8))
		first := ask(t, a, 10*time.Minute, "")
		time.Sleep(10 * time.Second)
		sum := report.MergeTraffic([]report.Traffic{first, ask(t, b, 10*time.Minute, "")})
		wantSteps(t, sum, map[int]int64{1: 1, 0: 14})
		if len(sum.Hosts) != 2 || sum.Hosts[0].Name != "gpu2" || sum.Hosts[1].Transfer != read(7) || !sum.Since.Equal(b.since) {
			t.Errorf("since %v: %+v", sum.Since, sum.Hosts)
		}
	})
}
