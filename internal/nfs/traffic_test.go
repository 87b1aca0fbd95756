package nfs

import (
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/report"
)

func (f *fixture) wantTraffic(host string, want report.Transfer) {
	f.t.Helper()
	all, err := f.server.Traffic(time.Hour, host)
	f.must(err)
	var got report.Transfer
	for _, step := range all.Steps {
		got.Add(step)
	}
	if got != want {
		f.t.Errorf("%s has moved %+v, want %+v", host, got, want)
	}
}

func TestLayoutStatsAreRunningTotals(t *testing.T) {
	f := newFixture(t, setup{})
	for owner, ways := range map[string]func(int64) report.Ways{
		"gpu1":      func(n int64) report.Ways { return report.Ways{Local: n} },
		"127.0.0.1": func(n int64) report.Ways { return report.Ways{Remote: n} },
	} {
		c := f.connect("Linux NFSv4.2 " + owner)
		create := at("ai")
		opened, handle := create.Open(toOpen(owner, nfs4.ShareBoth)), create.GetFH()
		c.do(create)
		o := file{*handle, *opened}
		l := c.layout(o, nfs4.IOReadWrite)
		tell := func(read, written uint64) { c.do(o.at().LayoutStats(l.StateID, l.Mirrors[0].Device, read, written)) }

		tell(10, 100)
		tell(10, 100)
		tell(15, 300)
		f.wantTraffic(owner, report.Transfer{Read: ways(15), Written: ways(300)})
		tell(1, 2)     // its counters have been reset
		tell(1<<63, 2) // nonsense
		c.do(o.at().LayoutStats(l.StateID, [16]byte{0xff}, 9, 9))
		f.wantTraffic(owner, report.Transfer{Read: ways(16), Written: ways(302)})
	}
}

func TestLateReportsAreDatedByTheClientsHabit(t *testing.T) {
	now := time.Now()
	since := now.Add(-time.Hour)
	for _, c := range []struct {
		owner       string
		minor       uint32
		from, until time.Time
	}{
		{"Linux NFSv4.2 gpu1", 2, since, since.Add(time.Minute)},
		{"Linux NFSv4.1 gpu1", 1, since, now},
		{bypass.OwnerPrefix + "x gpu1", 2, now.Add(-bypass.ReportEvery), now},
	} {
		as := compound{minor: c.minor, client: &state.Client{Identity: state.Identity{Owner: c.owner}}}
		if from, until := as.reportedSpan(since, now); !from.Equal(c.from) || !until.Equal(c.until) {
			t.Errorf("%s: from %v to %v ago", c.owner, now.Sub(from), now.Sub(until))
		}
	}
}
