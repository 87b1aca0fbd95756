package load

import (
	"context"
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/report"
)

// model is the shape of a training job, for one accelerator.
type model struct {
	name    string
	sample  int64 // bytes
	perFile int
	batch   int
	readers int
	step    time.Duration
	pass    float64 // the least utilisation
}

// models have the sizes of MLPerf Storage's workloads, with the step times of an H100.
var models = []model{
	{"unet3d", 146_600_628, 1, 7, 4, 323 * time.Millisecond, 0.9},
	{"resnet50", 114_660, 1251, 400, 8, 224 * time.Millisecond, 0.9},
	{"cosmoflow", 2_828_486, 1, 1, 4, 3500 * time.Microsecond, 0.7},
}

func (m model) load(o Options) load {
	m.step = time.Duration(float64(m.step) * o.StepScale)
	size := m.sample * int64(m.perFile)
	l := load{name: m.name, files: int(o.DatasetSize / size), size: size}
	l.measure = func(r *run, ctx context.Context) ([]Result, error) { return training{r, m}.measure(ctx) }
	// Readers that shared samples would feed each other from the cache.
	if readers := max(o.Accelerators, 1) * m.readers; l.files*m.perFile < readers {
		least := int64((readers+m.perFile-1)/m.perFile) * size
		l.problem = report.BadInput("%s needs a --dataset-size of at least %dMiB, so that each of %d readers has samples of its own", m.name, least>>20+1, readers)
	}
	return l
}

// training is a run of a model.
type training struct {
	*run
	model model
}

func (t training) samples() int { return t.files * t.model.perFile }

func (t training) measure(ctx context.Context) ([]Result, error) {
	if _, err := t.writeAll(ctx, choreThreads); err != nil {
		return nil, err
	}
	least, most := 1, min(t.opts.MaxAccelerators, t.samples()/t.model.readers)
	if n := t.opts.Accelerators; n > 0 {
		least, most = n, n
	}
	result := t.rate(t.name, Accelerators, 0)
	result.Bytes = 0
	reread := false
	best, err := search(least, most, func(n int) (bool, error) {
		trial, err := t.trial(ctx, n)
		result.Trials = append(result.Trials, trial)
		result.Seconds += trial.Seconds
		result.Bytes += trial.Bytes
		reread = reread || trial.Bytes > t.total()
		return trial.Passed, err
	})
	if err != nil {
		return nil, err
	}
	result.Value = float64(best)
	result.Notes = append(result.Notes, t.notes(best, most, reread)...)
	return []Result{result}, nil
}

func (t training) notes(best, most int, reread bool) (notes []string) {
	if t.opts.StepScale != 1 {
		notes = append(notes, fmt.Sprintf("steps took %v times as long as an H100's", t.opts.StepScale))
	}
	if reread {
		notes = append(notes, "a trial read the dataset more than once, so a drive's or a server's cache may have served it; raise --dataset-size")
	}
	switch {
	case t.opts.Accelerators > 0:
	case best == 0:
		notes = append(notes, "not one accelerator was kept busy; --step-scale makes them slower")
	case best == t.opts.MaxAccelerators:
		notes = append(notes, "more accelerators may pass; raise --max-accelerators")
	case best == most:
		notes = append(notes, "more accelerators may pass; raise --dataset-size")
	}
	return notes
}

// search returns the largest number that passes, or 0. It doubles until one fails, and then bisects.
func search(least, most int, passes func(int) (bool, error)) (int, error) {
	good, bad := 0, most+1
	for n := least; ; {
		ok, err := passes(n)
		if err != nil {
			return 0, err
		}
		if ok {
			good = n
		} else {
			bad = n
		}
		if good == 0 || good+1 == bad {
			return good, nil
		}
		if n = (good + bad) / 2; bad > most {
			n = min(2*good, most)
		}
	}
}
