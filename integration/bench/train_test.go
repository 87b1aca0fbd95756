package bench

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/load"
)

const (
	// aimedFor is how many accelerators the local disk should feed, so that one more or less is under a tenth.
	aimedFor    = 12
	trainTarget = 0.9
)

var unet3dShrink = flag.Int64("unet3d-shrink", 32, "how many times smaller unet3d's samples are; 1 needs -mib 12000")

// trainee is one side of a training row.
type trainee struct {
	b      *testing.B
	name   string
	data   *load.Dataset
	passed []int // by round
	trials string
}

func newTrainee(b *testing.B, name string, target load.Target, model string, shrink int64) *trainee {
	opts := load.Defaults()
	opts.DatasetSize, opts.Trial = int64(*largeMiB)<<20, time.Second
	data, err := load.WriteDataset(b.Context(), target, opts, model, shrink)
	must(b, err)
	return &trainee{b: b, name: name, data: data}
}

func (t *trainee) trial(accelerators int, scale float64) load.Trial {
	trial, err := t.data.Trial(t.b.Context(), accelerators, scale)
	must(t.b, err)
	return trial
}

// calibrate returns the step scale at which aimedFor accelerators would just pass. It goes by trials
// whose steps are too short, which the disk alone paces.
func (t *trainee) calibrate() float64 {
	scale := 0.5
	for range 8 {
		trial := t.trial(aimedFor, scale)
		if trial.Passed {
			scale *= 0.7
			continue
		}
		if scale *= t.data.Pass() / trial.Utilisation; trial.Steps >= 5 {
			break
		}
		scale *= 0.8 // too few steps to trust, so fail again, but later
	}
	return scale
}

// search records a number of accelerators that passed, where one more failed. It starts above the
// last round's, since a trial that fails ends early.
func (t *trainee) search(scale float64) {
	n, passed, failed := aimedFor+1, 0, 0
	if len(t.passed) > 0 {
		n = t.passed[len(t.passed)-1] + 1
	}
	for t.trials += " |"; failed != passed+1; {
		trial := t.trial(n, scale)
		if t.trials += fmt.Sprintf(" %d:%.0f%%", n, 100*trial.Utilisation); trial.Passed {
			passed, n = n, n+1
		} else {
			// The utilisation tells about how many would pass.
			failed, n = n, min(max(int(float64(n)*trial.Utilisation/t.data.Pass()), passed)+1, n-1)
		}
	}
	t.passed = append(t.passed, passed)
}

// compareTraining is compare for a count. Its trials take too long for more than the fewest rounds.
func compareTraining(b *testing.B, model string, shrink int64) {
	h := startOwnHost(b)
	var sides [2]*trainee
	var scale float64
	var ratios []float64
	h.bypassing(func() {
		sides = [2]*trainee{newTrainee(b, "Terrace", h.target(), model, shrink), newTrainee(b, localDisk, onDisk(b, b.TempDir()), model, shrink)}
		syscall.Sync()
		awaitQuiet()
		scale = sides[1].calibrate()
		for round := range minRounds {
			sides[round%2].search(scale)
			sides[1-round%2].search(scale)
			ratios = append(ratios, float64(sides[0].passed[round])/float64(sides[1].passed[round]))
		}
	})
	slices.Sort(ratios)
	ratio, verdict := ratios[len(ratios)/2], "met"
	switch {
	case slices.Min(sides[1].passed) < 10:
		verdict = "UNSURE, as the disk fed fewer than ten"
	case ratio < trainTarget:
		verdict = "MISSED"
	}
	fmt.Printf("\n%s: %.2f x the accelerators of %s (target %.2f: %s), with steps %.2f times an H100's\n",
		strings.TrimPrefix(b.Name(), "Benchmark"), ratio, localDisk, trainTarget, verdict, scale)
	for _, s := range sides {
		fmt.Printf("  %-18s passed: %v    utilisation:%s\n", s.name, s.passed, s.trials)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratio, "x-peer")
}

func BenchmarkTrainUnet3d(b *testing.B) { compareTraining(b, "unet3d", *unet3dShrink) }

func BenchmarkTrainResnet50(b *testing.B) { compareTraining(b, "resnet50", 1) }

func BenchmarkTrainCosmoflow(b *testing.B) { compareTraining(b, "cosmoflow", 1) }
