// Package demo runs a small cluster on temporary folders, and tells what happens in it.
//
// The mds, the movers and the clients are the real ones, and talk over loopback. All that is told
// has been read from the API or from the files, and the demo fails rather than tell what is not so.
package demo

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/terracefs/terrace/internal/nap"
)

const (
	// patience bounds each wait, none of which takes more than a few seconds on a sound machine.
	patience = time.Minute
	// stride is how many steps the job takes between checkpoints.
	stride = 100
)

// Summary is where a demo runs, and what it has shown.
type Summary struct {
	Config      string   `json:"config,omitempty"`
	Dashboard   string   `json:"dashboard,omitempty"`
	Checkpoints []string `json:"checkpoints"`
	LostHost    string   `json:"lost_host"`
	Verified    int64    `json:"bytes_verified"`
}

// Demo is a cluster and a training job on it.
type Demo struct {
	cluster
	out         *page
	step        int
	checkpoints []checkpoint // oldest first
	summary     Summary
}

// New returns a demo that tells its story to out. The caller closes it.
func New(out io.Writer) *Demo { return &Demo{out: newPage(out)} }

// Play starts the cluster and goes through the story. It leaves the cluster running.
func (d *Demo) Play(ctx context.Context) (Summary, error) {
	for _, scene := range []func(context.Context) error{d.begin, d.train, d.tier, d.loseHost, d.resume, d.mend} {
		if err := errors.Join(scene(ctx), d.out.err); err != nil {
			return Summary{}, err
		}
	}
	return d.summary, nil
}

// Train goes on writing a checkpoint in each period until ctx ends, and keeps the last few.
func (d *Demo) Train(ctx context.Context, period time.Duration) error {
	const kept = 5
	for {
		if nap.Sleep(ctx, period); ctx.Err() != nil {
			return nil
		}
		if err := d.advance(kept); err != nil {
			return err
		}
	}
}

// advance writes a checkpoint, and removes the oldest if there are then more than kept.
func (d *Demo) advance(kept int) error {
	if _, err := d.checkpoint(); err != nil || len(d.checkpoints) <= kept {
		return err
	}
	oldest := d.checkpoints[0]
	d.checkpoints = d.checkpoints[1:]
	// Whoever is looking around may have removed it, or put more in it.
	if err := oldest.remove(d.hosts[0].files); err != nil {
		d.log.Warn("cannot remove an old checkpoint", "error", err)
	}
	return nil
}

// Close stops the cluster and removes its folder.
func (d *Demo) Close() error { return d.close() }

func (d *Demo) checkpoint() (checkpoint, error) {
	d.step += stride
	c, err := writeCheckpoint(d.hosts, d.step)
	d.checkpoints = append(d.checkpoints, c)
	return c, err
}
