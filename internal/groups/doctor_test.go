package groups_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

// cutOff is a volume that one group can lose sight of.
type cutOff struct {
	tiers.Volume
	cut *atomic.Bool
}

func (v cutOff) Probe(ctx context.Context) (tiers.Space, error) {
	if v.cut.Load() {
		return tiers.Space{}, errors.New("no route")
	}
	return v.Volume.Probe(ctx)
}

func doctorCoversAllGroups(s *site) {
	cut := new(atomic.Bool)
	s.open = func(group string, spec tiers.Spec, marker tiers.Marker) (tiers.Volume, error) {
		v, err := tiers.Open(spec, marker)
		if group == "east" && spec.Name == "slow" {
			v = cutOff{v, cut}
		}
		return v, err
	}
	s.start()
	s.diagnosed(s.east, "volumes", "ok [fast slow vault]")
	s.diagnosed(s.east, "host-names", "skipped []")

	session, err := nfs4client.Connect(s.ctx(), nfs4client.Config{Addr: s.east.mds.NFSAddr.String(), Owner: "Linux NFSv4.2 gpu1"})
	s.must(err)
	defer session.Close()
	s.diagnosed(s.main, "host-names", "ok [gpu1]")

	cut.Store(true)
	s.eventually("east to lose sight of slow", func() bool { return !s.east.Member("slow").Health().Up })
	d := s.diagnosed(s.main, "volumes", "problem [slow]", "ok [fast vault]")
	s.says(fmt.Sprint(d.Healthy, " ", d.Findings[0].Example), "false only for group east: slow: no route")

	s.east.stop()
	d = s.diagnosed(s.main, "mds", "problem [east]")
	s.says(fmt.Sprint(d.Healthy, " ", d.Findings[0].Fix), "false Start it: mds serve --group east")
	s.diagnosed(s.main, "volumes", "ok [fast slow vault]")
}

// diagnosed asks one server's doctor, and wants the level and the places of each finding of a check.
func (s *site) diagnosed(at *group, check string, want ...string) report.Diagnosis {
	s.t.Helper()
	d, err := at.client.Diagnose(s.ctx())
	s.must(err)
	var got []string
	for _, f := range d.Findings {
		if f.Check == check {
			got = append(got, fmt.Sprint(f.Level, " ", f.Where))
		}
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("%s is %q, want %q, in %+v", check, got, want, d.Findings)
	}
	return d
}
