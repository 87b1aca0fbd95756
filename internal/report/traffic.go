package report

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Traffic is the file data that hosts have read and written lately.
type Traffic struct {
	Start time.Time     `json:"start" doc:"Of the first step. The last step is still under way"`
	Step  int64         `json:"step_seconds"`
	Since time.Time     `json:"since" doc:"When the mds began to count"`
	Steps []Transfer    `json:"steps" doc:"Of the host that was asked for, or else of all together"`
	Hosts []HostTraffic `json:"hosts" doc:"The sums over all steps, busiest first, without idle hosts"`
}

// HostTraffic is what one host has read and written.
type HostTraffic struct {
	Name string `json:"name" doc:"Its address, if it has no volumes"`
	Transfer
}

// Transfer counts bytes by their direction.
type Transfer struct {
	Read    Ways `json:"read"`
	Written Ways `json:"written"`
}

// Ways counts bytes by the way that they took.
type Ways struct {
	Local  int64 `json:"local" doc:"On the host's own volumes"`
	Remote int64 `json:"remote" doc:"Straight to or from another host's volumes"`
	MDS    int64 `json:"mds" doc:"Through the mds"`
}

func (w Ways) plus(o Ways) Ways { return Ways{w.Local + o.Local, w.Remote + o.Remote, w.MDS + o.MDS} }

func (w Ways) sum() int64 { return w.Local + w.Remote + w.MDS }

// Add adds another's bytes.
func (t *Transfer) Add(o Transfer) {
	t.Read, t.Written = t.Read.plus(o.Read), t.Written.plus(o.Written)
}

// SortHosts puts the busiest first.
func (t Traffic) SortHosts() {
	slices.SortFunc(t.Hosts, func(a, b HostTraffic) int {
		return cmp.Or(cmp.Compare(b.Read.sum()+b.Written.sum(), a.Read.sum()+a.Written.sum()), cmp.Compare(a.Name, b.Name))
	})
}

// MergeTraffic adds up the answers of one or more servers to the same question. The steps are those of the first.
func MergeTraffic(all []Traffic) Traffic {
	sum := all[0]
	sum.Steps = make([]Transfer, len(sum.Steps))
	hosts := make(map[string]HostTraffic)
	for _, t := range all {
		if t.Since.After(sum.Since) { // before that, the sum lacks a part
			sum.Since = t.Since
		}
		shift := int((t.Start.Unix() - sum.Start.Unix()) / max(sum.Step, 1))
		for i, step := range t.Steps {
			if at := i + shift; at >= 0 && at < len(sum.Steps) {
				sum.Steps[at].Add(step)
			}
		}
		for _, h := range t.Hosts {
			h.Add(hosts[h.Name].Transfer)
			hosts[h.Name] = h
		}
	}
	sum.Hosts = slices.AppendSeq([]HostTraffic{}, maps.Values(hosts))
	sum.SortHosts()
	return sum
}
