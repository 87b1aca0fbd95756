package load

import (
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
)

// disk is storage of known speed: it serves one read or write at a time, in a millisecond each.
type disk struct {
	delay func(name string) time.Duration // added to a call, without holding up others
	spoil func(data []byte) []byte        // changes what is stored

	mu                      sync.Mutex // guards the fields below
	files                   map[string][]byte
	free                    time.Time
	opens, reads, evictions int
}

func (d *disk) locked(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func (d *disk) serve(name string) {
	var until time.Time
	d.locked(func() {
		d.free = time.Now().Add(max(time.Until(d.free), 0) + time.Millisecond)
		until = d.free
	})
	if d.delay != nil {
		until = until.Add(d.delay(name))
	}
	time.Sleep(time.Until(until))
}

func (d *disk) Mkdir(_ context.Context, name string) error {
	d.locked(func() { d.files[name] = nil })
	return nil
}

func (d *disk) Remove(_ context.Context, name string) (err error) {
	d.locked(func() {
		if _, ok := d.files[name]; !ok {
			err = fs.ErrNotExist
		}
		delete(d.files, name)
	})
	return err
}

func (d *disk) WriteFile(_ context.Context, name string, data []byte) error {
	d.serve(name)
	if data = slices.Clone(data); d.spoil != nil {
		data = d.spoil(data)
	}
	d.locked(func() { d.files[name] = data })
	return nil
}

func (d *disk) ReadFile(_ context.Context, name string, buf []byte) ([]byte, error) {
	n, _ := diskFile{d, name}.ReadAt(buf, 0)
	return buf[:n], nil
}

func (d *disk) Create(context.Context, string) (io.WriteCloser, error) {
	return nil, errors.ErrUnsupported
}

func (d *disk) Open(_ context.Context, name string) (File, error) {
	d.locked(func() { d.opens++ })
	return diskFile{d, name}, nil
}

func (d *disk) Evict(string, int64, int64) error {
	d.locked(func() { d.evictions++ })
	return nil
}

type diskFile struct {
	*disk
	name string
}

func (f diskFile) ReadAt(buf []byte, at int64) (n int, err error) {
	f.serve(f.name)
	f.locked(func() {
		f.reads++
		n, err = bytes.NewReader(f.files[f.name]).ReadAt(buf, at)
	})
	return n, err
}

func (diskFile) Close() error { return nil }

// toy asks for 100 reads a second for each accelerator, a tenth of what a disk gives.
var toy = model{name: "toy", sample: 1001, perFile: 3, batch: 5, readers: 2, step: 50 * time.Millisecond, pass: 0.9}

func tiny() Options {
	o := Defaults()
	o.Threads, o.Files, o.Images, o.ImageSize, o.Streams, o.StreamSize = 8, 40, 10, 10_000, 2, 5000
	o.Ranks, o.RankSize, o.Checkpoints, o.DatasetSize, o.Trial = 4, 1000, 2, 40*3003, 2*time.Second
	return o
}

// on runs a load in fake time, and checks that it leaves nothing.
func (d *disk) on(t *testing.T, name string, o Options) (results []Result, err error) {
	d.files = map[string][]byte{}
	bubble.Test(t, func(t *testing.T) {
		target := Target{Clients: []FS{d}, Free: -1}
		if name == toy.name {
			results, err = toy.load(o).run(t.Context(), target, o)
		} else {
			results, err = Run(t.Context(), target, o, name)
		}
	})
	if len(d.files) > 0 {
		t.Errorf("%s left %d files", name, len(d.files))
	}
	return results, err
}

func (d *disk) results(t *testing.T, name string, o Options) []Result {
	results, err := d.on(t, name, o)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within*want) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func slowFile(name string, by time.Duration) func(string) time.Duration {
	return func(file string) time.Duration {
		if path.Base(file) == name {
			return by
		}
		return 0
	}
}

func TestRatesAreThoseOfTheDisk(t *testing.T) {
	// An image takes one read for its signature, three for its bytes and ten for its markers.
	for name, want := range map[string]float64{"small": 1000, "stream": 5e6, "checkpoint": 1e6, "images": 1000.0 / 14} {
		d := &disk{}
		for _, r := range d.results(t, name, tiny()) {
			near(t, r.Name, r.Value, want, 1e-9)
		}
		if name == "images" && (d.opens != 20 || d.evictions != 10) {
			t.Errorf("10 images took %d opens and %d evictions", d.opens, d.evictions)
		}
	}
}

func TestCheckpointWaitsForItsSlowestRank(t *testing.T) {
	// Without a barrier, the second checkpoint's slow rank would overlap the first's.
	first, second := slowFile("0", time.Second), slowFile("7", time.Second)
	d := &disk{delay: func(name string) time.Duration { return first(name) + second(name) }}
	near(t, "the stall", d.results(t, "checkpoint", tiny())[0].Seconds, 2, 0.005)
}

func TestUtilisation(t *testing.T) {
	for accelerators, want := range map[int]float64{1: 1, 9: 1, 11: 10.0 / 11, 20: 0.5} {
		o := tiny()
		o.Accelerators = accelerators
		trial := new(disk).results(t, toy.name, o)[0].Trials[0]
		// A trial that cannot pass is cut short, so its figure is rougher.
		if trial.Passed != (want >= toy.pass) || trial.Passed != (trial.Steps == 40) {
			t.Errorf("got %+v", trial)
		}
		near(t, fmt.Sprint("the utilisation of ", accelerators), trial.Utilisation, want, 0.025*40/float64(trial.Steps))
	}
}

func TestFirstStepIsLeftOut(t *testing.T) {
	o := tiny()
	o.Accelerators = 1
	var awake time.Time
	d := &disk{}
	d.delay = func(string) (wait time.Duration) {
		d.locked(func() {
			if d.opens > 0 && awake.IsZero() {
				awake = time.Now().Add(time.Minute)
			}
			wait = max(time.Until(awake), 0)
		})
		return wait
	}
	near(t, "the utilisation after a slow start", d.results(t, toy.name, o)[0].Trials[0].Utilisation, 1, 0)
}

func TestOneStarvedAcceleratorHoldsUpAll(t *testing.T) {
	defer func(m model) { toy = m }(toy)
	toy.readers, toy.perFile = 1, 1
	o := tiny()
	o.Accelerators, o.DatasetSize = 4, 4*toy.sample
	// One of the four takes 100 ms to read a batch. The mean of four on their own would be 0.875.
	trial := (&disk{delay: slowFile("2", 19*time.Millisecond)}).results(t, toy.name, o)[0].Trials[0]
	near(t, "the utilisation", trial.Utilisation, 0.5, 0.05)
}

func TestMostAcceleratorsThatPass(t *testing.T) {
	for _, c := range []struct {
		scale float64
		files int64
		want  float64
		note  string
	}{{0.5, 40, 5, "more than once"}, {0.05, 40, 0, "--step-scale"}, {1, 4, 6, "may pass; raise --dataset-size"}} {
		o, d := tiny(), &disk{}
		o.StepScale, o.DatasetSize, o.Trial = c.scale, c.files*3003, time.Second
		r := d.results(t, toy.name, o)[0]
		if r.Value != c.want || !strings.Contains(strings.Join(r.Notes, "\n"), c.note) {
			t.Errorf("%+v: got %+v", c, r)
		}
		if firstLaps := len(r.Trials) * int(c.files); c.want > 0 && d.evictions <= firstLaps {
			t.Errorf("%+v: samples were read again without an eviction", c)
		}
	}
}

func TestSearch(t *testing.T) {
	for most := 1; most <= 33; most++ {
		for limit := range 35 {
			tries := 0
			got, err := search(1, most, func(n int) (bool, error) { tries++; return n <= limit, nil })
			if got != min(limit, most) || err != nil || tries > 10 {
				t.Errorf("%d pass, of at most %d: found %d in %d tries, %v", limit, most, got, tries, err)
			}
		}
	}
}

func TestWrongDataFailsTheLoad(t *testing.T) {
	for how, spoil := range map[string]func([]byte) []byte{
		"short":         func(b []byte) []byte { return b[:len(b)-1] },
		"a lost sector": func(b []byte) []byte { clear(b[1024:1536]); return b },
	} {
		for _, name := range []string{"small", "stream", "images", toy.name} {
			if results, err := (&disk{spoil: spoil}).on(t, name, tiny()); len(results) > 0 || !strings.Contains(fmt.Sprint(err), "WRONG DATA") {
				t.Errorf("%s, %s: got %v, %v", name, how, results, err)
			}
		}
	}
}

func TestDataDoesNotCompress(t *testing.T) {
	r, data := &run{opts: Defaults()}, make([]byte, 16<<10)
	for file := range 4 {
		r.content(file).fill(data[file<<12:][:4096], 0)
	}
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestCompression)
	if _, err := w.Write(data); err != nil || w.Close() != nil || packed.Len() < len(data) {
		t.Errorf("%d bytes became %d: %v", len(data), packed.Len(), err)
	}
}

// meddler acts once a file has been written.
type meddler struct {
	FS
	after func(name string)
}

func (m meddler) WriteFile(ctx context.Context, name string, data []byte) error {
	defer m.after(name)
	return m.FS.WriteFile(ctx, name, data)
}

func TestRemovesOnlyItsOwnFilesWhenInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	dir, o := t.TempDir(), tiny()
	o.Threads = 1
	var other string
	client := meddler{folder(dir), func(name string) {
		if path.Base(name) == "3" {
			other = path.Join(dir, path.Dir(name), "other")
			_ = os.WriteFile(other, nil, 0o600)
			cancel()
		}
	}}
	_, err := Run(ctx, Target{Clients: []FS{client}, Free: -1}, o, "small")
	left, _ := os.ReadDir(path.Dir(other))
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "left behind") || len(left) != 1 || left[0].Name() != "other" {
		t.Errorf("got %v, and %v is left", err, left)
	}
}
