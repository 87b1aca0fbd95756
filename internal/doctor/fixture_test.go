package doctor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/doctor"
	"github.com/terracefs/terrace/internal/exam"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/tiers"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// clinic is the doctor of an mds that has only volumes.
type clinic struct {
	doctor.Server
	t   *testing.T
	set *tiers.Set
}

func newClinic(t *testing.T) *clinic {
	c := &clinic{t: t, set: tiers.NewSet(tiers.SetOptions{Interval: time.Hour, Timeout: time.Minute, Log: rig.Quiet})}
	t.Cleanup(c.set.Close)
	c.Volumes, c.Owners, c.Patience = c.set.All, tiers.DefaultOwners, 2*time.Minute
	c.Clients = func() []exam.Client { return nil }
	c.Status = func() (report.Status, error) { return report.Status{Movers: []report.Mover{{}}}, nil }
	return c
}

func (c *clinic) add(spec tiers.Spec) *tiers.Member {
	c.t.Helper()
	id := uint32(len(c.set.All()) + 1)
	v, err := tiers.Open(spec, tiers.Marker{Cluster: "test", Volume: id})
	must(c.t, err)
	m := c.set.Add(id, spec, v, false)
	c.set.Settle(c.t.Context())
	return m
}

func (c *clinic) diagnose() diagnosis {
	c.t.Helper()
	d, err := c.Diagnose(c.t.Context())
	must(c.t, err)
	return diagnosis{d, c.t}
}

type diagnosis struct {
	report.Diagnosis
	t *testing.T
}

func (d diagnosis) String() (text string) {
	for _, f := range d.Findings {
		text += fmt.Sprintf("\n%.600s", fmt.Sprint(f))
	}
	return text
}

// has wants a finding such as "problem exports gpu1", which holds all the phrases.
func (d diagnosis) has(finding string, phrases ...string) report.Finding {
	d.t.Helper()
	for _, f := range d.matching(finding) {
		if !slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(f.Text+f.Example+f.Fix, p) }) {
			return f
		}
	}
	d.t.Errorf("no %s with %q in:%v", finding, phrases, d)
	return report.Finding{}
}

func (d diagnosis) lacks(findings ...string) {
	d.t.Helper()
	for _, finding := range findings {
		if len(d.matching(finding)) > 0 {
			d.t.Errorf("%s is in:%v", finding, d)
		}
	}
}

// matching takes a level, and optionally a check and then a place.
func (d diagnosis) matching(finding string) []report.Finding {
	w := append(strings.SplitN(finding, " ", 3), "", "")
	return slices.DeleteFunc(slices.Clone(d.Findings), func(f report.Finding) bool {
		return f.Level != w[0] || w[1] != "" && f.Check != w[1] || w[2] != "" && !slices.Contains(f.Where, w[2])
	})
}
