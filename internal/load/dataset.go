package load

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/report"
)

// Dataset is the files of a training load, kept for a caller who runs trials on two targets by turns.
type Dataset struct{ training training }

// WriteDataset writes the files of a training load, with samples that are shrink times smaller than
// the load's own. The caller removes them.
func WriteDataset(ctx context.Context, t Target, o Options, name string, shrink int64) (*Dataset, error) {
	i := slices.IndexFunc(models, func(m model) bool { return m.name == name })
	if i < 0 || shrink < 1 || shrink > models[i].sample {
		return nil, report.BadInput("there is no training load %q with samples %d times smaller", name, shrink)
	}
	if err := o.Check(); err != nil {
		return nil, err
	}
	m := models[i]
	m.sample /= shrink
	l := m.load(o)
	if l.problem != nil {
		return nil, l.problem
	}
	d := &Dataset{training{l.begin(t, o), m}}
	err := d.training.makeFolders(ctx)
	if err == nil {
		_, err = d.training.writeAll(ctx, choreThreads)
	}
	if err != nil {
		return nil, errors.Join(err, d.Remove(context.WithoutCancel(ctx)))
	}
	return d, nil
}

// Pass returns the least utilisation that passes.
func (d *Dataset) Pass() float64 { return d.training.model.pass }

// Trial trains from a cold cache, with steps that take stepScale times as long as an H100's.
func (d *Dataset) Trial(ctx context.Context, accelerators int, stepScale float64) (Trial, error) {
	t := d.training
	t.model.step = time.Duration(float64(t.model.step) * stepScale)
	if accelerators < 1 || accelerators*t.model.readers > t.samples() || t.model.step <= 0 {
		return Trial{}, report.BadInput("%d samples cannot feed %d accelerators with steps of %v", t.samples(), accelerators, t.model.step)
	}
	return t.trial(ctx, accelerators)
}

// Remove removes the files.
func (d *Dataset) Remove(ctx context.Context) error { return d.training.remove(ctx) }
