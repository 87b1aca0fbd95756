package load

import (
	"time"

	"github.com/dustin/go-humanize"

	"github.com/terracefs/terrace/internal/report"
)

// Options size the loads. Start from Defaults. Errors name them as the flags of `mds bench` do.
type Options struct {
	Seed uint64

	// small and images
	Threads   int // in all, over the target's clients
	Files     int
	FileSize  int64
	Images    int
	ImageSize int64

	// stream
	Streams    int
	StreamSize int64 // of each

	// checkpoint
	Ranks       int
	RankSize    int64
	Checkpoints int

	// training
	DatasetSize     int64
	Accelerators    int // 0 searches for the most that pass
	MaxAccelerators int
	StepScale       float64       // multiplies the time of a step
	Trial           time.Duration // the compute time of one trial

	// Progress, unless it is nil, is called several times a second, by one goroutine at a time.
	Progress func(done, total int64, stage string)
}

// Defaults take a few minutes on an SSD, and need 4 GiB.
func Defaults() Options {
	return Options{
		Seed: 1, Threads: 8 * 128, Files: 50_000, FileSize: 4096, Images: 5000, ImageSize: 114_660,
		Streams: 4, StreamSize: 1 << 30, Ranks: 8, RankSize: 128 << 20, Checkpoints: 3,
		DatasetSize: 4 << 30, MaxAccelerators: 64, StepScale: 1, Trial: 5 * time.Second,
	}
}

// Check keeps threads, buffers and the products of sizes within what one process can hold.
func (o Options) Check() error {
	for _, l := range []struct {
		flag               string
		value, least, most int64
	}{
		{"--clients times --threads", int64(o.Threads), 1, 8192},
		{"--files", int64(o.Files), 1, 100_000_000},
		{"--file-size", o.FileSize, 1, chunk},
		{"--images", int64(o.Images), 1, 100_000_000},
		{"--image-size", o.ImageSize, stdioBuffer, 1 << 30},
		{"--streams", int64(o.Streams), 1, 1024},
		{"--stream-size", o.StreamSize, 1, 1 << 44},
		{"--ranks", int64(o.Ranks), 1, 1024},
		{"--rank-size", o.RankSize, 1, 1 << 42},
		{"--checkpoints", int64(o.Checkpoints), 1, 1000},
		{"--dataset-size", o.DatasetSize, 1, 1 << 48},
		{"--accelerators", int64(o.Accelerators), 0, 512},
		{"--max-accelerators", int64(o.MaxAccelerators), 1, 512},
	} {
		if l.value < l.least || l.value > l.most {
			return report.BadInput("%s must be from %d to %s, not %s", l.flag, l.least, humanize.Comma(l.most), humanize.Comma(l.value))
		}
	}
	switch {
	case int64(o.Threads)*o.FileSize > 1<<30:
		return report.BadInput("%d threads with a file of %s each need over 1 GiB of memory", o.Threads, inBytes(o.FileSize))
	case !(o.StepScale >= 0.01 && o.StepScale <= 10_000):
		return report.BadInput("--step-scale must be from 0.01 to 10,000, not %v", o.StepScale)
	case o.Trial <= 0 || o.Trial > 24*time.Hour:
		return report.BadInput("--trial must be above 0 and at most 24h, not %v", o.Trial)
	}
	return nil
}

func inBytes(n int64) string { return humanize.IBytes(uint64(n)) }
