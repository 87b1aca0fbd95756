package load

import (
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
)

func TestADatasetServesSeveralTrials(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		d, o := &disk{files: make(map[string][]byte)}, Defaults()
		o.DatasetSize, o.Trial = 1<<20, time.Second
		data, err := WriteDataset(t.Context(), Target{Clients: []FS{d}, Free: -1}, o, "unet3d", 10_000)
		if err != nil {
			t.Fatal(err)
		}
		// Ten accelerators take 70 reads of a millisecond for each step.
		for scale, want := range map[float64]bool{0.25: true, 0.15: false} {
			if trial, err := data.Trial(t.Context(), 10, scale); err != nil || trial.Passed != want {
				t.Errorf("at a scale of %v: %+v, %v", scale, trial, err)
			}
		}
		if _, err := data.Trial(t.Context(), 18, 1); err == nil {
			t.Error("72 readers shared 71 samples")
		}
		if err := data.Remove(t.Context()); err != nil || len(d.files) > 0 {
			t.Errorf("%d files are left: %v", len(d.files), err)
		}
	})
}
