package kv

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

var errPowerCut = errors.New("the power is off")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// noCheckpoints makes Close leave the files as a power cut would.
var noCheckpoints = BoltOptions{Failpoint: func(step string) error { return map[string]error{"checkpoint": errPowerCut}[step] }}

type model map[string]string

func (m model) list(prefix, from string) (all []string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if strings.HasPrefix(key, prefix) && key >= from {
			all = append(all, key+"="+m[key])
		}
	}
	return all
}

// change makes random changes to a store and to its model, and compares what each then reads.
func (m model) change(t *testing.T, rng *rand.Rand, w Writer) {
	for range 1 + rng.IntN(6) {
		key := fmt.Sprint(rng.IntN(60))
		if got := w.Get(table, []byte(key)); string(got) != m[key] {
			t.Errorf("%s is %q, want %q", key, got, m[key])
		}
		if rng.IntN(5) < 2 {
			delete(m, key)
			w.Delete(table, []byte(key))
		} else {
			m[key] = fmt.Sprint(rng.Uint32())
			w.Put(table, []byte(key), []byte(m[key]))
		}
	}
}

func TestAgreesWithAModelThroughCheckpointsAndCrashes(t *testing.T) {
	rng, path, want := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "db"), model{}
	var stuck atomic.Bool
	opts := BoltOptions{logLimit: 400, Failpoint: func(step string) error {
		if step == "checkpoint" && stuck.Load() {
			return errPowerCut
		}
		return nil
	}}
	refused, heldBack, bothLogs := errors.New("refused"), 0, 0
	b := open(t, path, opts)
	for range 3000 {
		next, verdict := maps.Clone(want), []error{refused, nil, nil, nil}[rng.IntN(4)]
		switch err := b.Update(func(w Writer) error { next.change(t, rng, w); return verdict }); {
		case err == nil:
			want = next
		case errors.Is(err, errPowerCut):
			heldBack++
		case !errors.Is(err, refused):
			t.Fatal(err)
		}
		if rng.IntN(15) == 0 {
			stuck.Store(rng.IntN(2) == 0)
		}
		if rng.IntN(20) == 0 {
			must(t, b.Close())
			if b = open(t, path, opts); b.state.Load().frozen != nil {
				bothLogs++
			}
		}
		prefix, from := []string{"", "1", "3"}[rng.IntN(3)], []string{"", "15", "4"}[rng.IntN(3)]
		if got := scan(t, b, prefix, from); !slices.Equal(got, want.list(prefix, from)) {
			t.Fatalf("prefix %q from %q: got %q, want %q", prefix, from, got, want.list(prefix, from))
		}
	}
	if heldBack == 0 || bothLogs == 0 {
		t.Errorf("%d updates were held back, and %d starts read both logs", heldBack, bothLogs)
	}
}

// crashed returns a store that was cut off after three commits, its first log, and where each record starts.
func crashed(t *testing.T) (path string, log []byte, starts []int) {
	path = filepath.Join(t.TempDir(), "db")
	b := open(t, path, noCheckpoints)
	must(t, errors.Join(b.Update(put("a", "1")), b.Update(put("b", "2")), b.Update(put("c", "3", "d", "4")), b.Close()))
	log, err := os.ReadFile(logPaths(path)[0])
	must(t, err)
	for offset := range records(log, b.position.Mark) {
		starts = append(starts, offset)
	}
	return path, bytes.TrimRight(log, "\x00"), starts
}

func TestTornRecordIsDroppedWhole(t *testing.T) {
	path, log, starts := crashed(t)
	for at := starts[2]; at < len(log); at++ {
		flipped := slices.Clone(log)
		flipped[at] ^= 1
		for _, torn := range [][]byte{log[:at], flipped} {
			must(t, os.WriteFile(logPaths(path)[0], torn, 0o600))
			b := open(t, path, noCheckpoints)
			must(t, errors.Join(b.Update(put("e", "5")), b.Close()))
			b = open(t, path, noCheckpoints)
			wantAll(t, b, "a=1", "b=2", "e=5")
			must(t, b.Close())
		}
	}
}

func TestDamagedOrMissingLogIsRefused(t *testing.T) {
	path, log, starts := crashed(t)
	for at := range starts[2] {
		flipped := slices.Clone(log)
		flipped[at] ^= 0x80
		must(t, os.WriteFile(logPaths(path)[0], flipped, 0o600))
		if _, err := OpenBolt(path, noCheckpoints); !errors.Is(err, errDamaged) {
			t.Fatalf("with byte %d damaged: %v", at, err)
		}
	}
	must(t, os.Remove(logPaths(path)[0]))
	if _, err := OpenBolt(path, noCheckpoints); !errors.Is(err, errDamaged) || !strings.Contains(err.Error(), logPaths(path)[0]) {
		t.Errorf("with no log: %v", err)
	}
}

func TestSnapshotStandsAloneAndReplacesACrashedStore(t *testing.T) {
	dir := t.TempDir()
	path, draft, aside := filepath.Join(dir, "db"), filepath.Join(dir, "draft"), filepath.Join(dir, "aside")
	var off atomic.Bool
	b := open(t, path, BoltOptions{Failpoint: func(string) error { return map[bool]error{true: errPowerCut}[off.Load()] }})
	var snapshot bytes.Buffer
	must(t, errors.Join(b.Update(put("a", "1")), b.Snapshot(&snapshot), b.Update(put("b", "2"))))
	off.Store(true)
	must(t, errors.Join(b.Close(), os.WriteFile(draft, snapshot.Bytes(), 0o600)))

	must(t, open(t, draft, BoltOptions{}).Close())
	must(t, errors.Join(os.Link(path, aside), LinkLogs(path, aside), os.Rename(draft, path)))
	b = open(t, path, BoltOptions{})
	must(t, b.Update(put("c", "3")))
	wantAll(t, b, "a=1", "c=3")
	wantAll(t, open(t, aside, BoltOptions{}), "a=1", "b=2")
}

func TestDatabaseThatIsPartedFromItsLogsIsRefused(t *testing.T) {
	dir := t.TempDir()
	own, other := open(t, filepath.Join(dir, "own"), BoltOptions{}), open(t, filepath.Join(dir, "other"), BoltOptions{})
	for _, b := range []*Bolt{own, other} {
		must(t, b.Snapshot(io.Discard))
		must(t, b.Update(func(w Writer) error { w.Put(table, []byte("late"), []byte("x")); return nil }))
	}
	for logs, want := range map[string]string{"": "missing", "other": "not its own", "own": "<nil>"} {
		to := filepath.Join(t.TempDir(), "db")
		copies := map[string]string{"own": to}
		if logs != "" {
			copies[logs+"-log0"], copies[logs+"-log1"] = to+"-log0", to+"-log1"
		}
		for from, to := range copies {
			data, err := os.ReadFile(filepath.Join(dir, from))
			must(t, errors.Join(err, os.WriteFile(to, data, 0o600)))
		}
		b, err := OpenBolt(to, BoltOptions{})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with the logs of %q it opens with %v, want %s", logs, err, want)
		}
		if err == nil {
			must(t, b.Close())
		}
	}
}

func TestReadersSeeWholeCommitsDuringCheckpoints(t *testing.T) {
	b := open(t, filepath.Join(t.TempDir(), "db"), BoltOptions{logLimit: 200, Failpoint: func(string) error { return nil }})
	var all sync.WaitGroup
	for writer := range 4 {
		all.Go(func() {
			for i := range 200 {
				value := fmt.Sprint(writer, "-", i)
				err := errors.Join(b.Update(put("x", value, "y", value, value, value)), b.View(func(r Reader) error {
					if x, y := r.Get(table, []byte("x")), r.Get(table, []byte("y")); !bytes.Equal(x, y) || r.Get(table, []byte(value)) == nil {
						return fmt.Errorf("after %s, x is %q and y is %q", value, x, y)
					}
					return nil
				}))
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
}
