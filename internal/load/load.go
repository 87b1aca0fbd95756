// Package load measures storage under the work of AI jobs. docs/bench.md describes each load.
package load

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/report"
)

// The units of a Result.
const (
	FilesPerSecond = "files/s"
	BytesPerSecond = "bytes/s"
	Accelerators   = "accelerators"
)

// Result is one figure. More is better, so two targets compare by dividing the values of one name.
type Result struct {
	Name    string   `json:"name"`
	Value   float64  `json:"value"`
	Unit    string   `json:"unit"`
	Seconds float64  `json:"seconds"` // that were timed
	Bytes   int64    `json:"bytes"`   // moved in that time
	Trials  []Trial  `json:"trials,omitempty"`
	Notes   []string `json:"notes,omitempty"` // what a reader must know to trust the figure
}

// load is work on one set of files of equal size.
type load struct {
	name    string
	files   int
	size    int64
	measure func(*run, context.Context) ([]Result, error)
	problem error // with the options, for this load alone
}

func loads(o Options) []load {
	all := []load{
		{name: "small", files: o.Files, size: o.FileSize, measure: (*run).small},
		{name: "stream", files: o.Streams, size: o.StreamSize, measure: (*run).stream},
		{name: "checkpoint", files: o.Ranks * o.Checkpoints, size: o.RankSize, measure: (*run).checkpoint},
		{name: "images", files: o.Images, size: o.ImageSize, measure: (*run).images},
	}
	for _, m := range models {
		all = append(all, m.load(o))
	}
	return all
}

// Names lists the loads.
func Names() (names []string) {
	for _, l := range loads(Defaults()) {
		names = append(names, l.name)
	}
	return names
}

// Run runs the named loads in turn, each in a new folder that it removes whatever happens. It checks
// them all before it starts one. With an error come the results of the loads that had ended.
func Run(ctx context.Context, t Target, o Options, names ...string) ([]Result, error) {
	chosen, err := choose(t, o, names)
	if err != nil {
		return nil, err
	}
	var all []Result
	for _, l := range chosen {
		results, err := l.run(ctx, t, o)
		if all = append(all, results...); err != nil {
			return all, fmt.Errorf("%s: %w", l.name, err)
		}
	}
	return all, nil
}

func choose(t Target, o Options, names []string) (chosen []load, err error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	all := loads(o)
	for _, name := range names {
		i := slices.IndexFunc(all, func(l load) bool { return l.name == name })
		if i < 0 {
			return nil, report.BadInput("there is no load %q; choose from %s", name, strings.Join(Names(), ", "))
		}
		l := all[i]
		if l.problem != nil {
			return nil, l.problem
		}
		const block = 4096
		if need := int64(l.files) * ((l.size + block - 1) / block * block); t.Free >= 0 && need > t.Free {
			return nil, report.BadInput("%s needs %s, and %s is free; make the load smaller", name, inBytes(need), inBytes(t.Free))
		}
		chosen = append(chosen, l)
	}
	return chosen, nil
}

func (l load) begin(t Target, o Options) *run {
	return &run{load: l, target: t, opts: o, dir: "mds-bench-" + strings.ToLower(rand.Text()[:12])}
}

func (l load) run(ctx context.Context, t Target, o Options) ([]Result, error) {
	r := l.begin(t, o)
	var results []Result
	err := r.makeFolders(ctx)
	if err == nil {
		results, err = l.measure(r, ctx)
	}
	if left := r.remove(context.WithoutCancel(ctx)); left != nil {
		err = errors.Join(err, fmt.Errorf("the folder %s is left behind: %w", r.dir, left))
	}
	return results, err
}
