package kv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

const table Table = 3

func open(t *testing.T, path string, opts BoltOptions) *Bolt {
	t.Helper()
	b, err := OpenBolt(path, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func put(pairs ...string) func(Writer) error {
	return func(w Writer) error {
		for pair := range slices.Chunk(pairs, 2) {
			w.Put(table, []byte(pair[0]), []byte(pair[1]))
		}
		return nil
	}
}

func scan(t *testing.T, s Store, prefix, from string) (found []string) {
	t.Helper()
	err := s.View(func(r Reader) error {
		for k, v := range r.Scan(table, []byte(prefix), []byte(from)) {
			found = append(found, string(k)+"="+string(v))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func wantAll(t *testing.T, s Store, want ...string) {
	t.Helper()
	if got := scan(t, s, "", ""); !slices.Equal(got, want) {
		t.Errorf("the table holds %q, want %q", got, want)
	}
}

func TestScanKeepsToItsPrefix(t *testing.T) {
	b := open(t, filepath.Join(t.TempDir(), "db"), BoltOptions{})
	wantAll(t, b)
	if err := b.Update(put("b2", "y", "a", "w", "c", "z", "b1", "x")); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		prefix, from string
		want         []string
	}{
		{"b", "", []string{"b1=x", "b2=y"}},
		{"b", "b2", []string{"b2=y"}},
		{"b", "c", nil},
		{"", "b2", []string{"b2=y", "c=z"}},
	} {
		if got := scan(t, b, c.prefix, c.from); !slices.Equal(got, c.want) {
			t.Errorf("prefix %q from %q: got %q, want %q", c.prefix, c.from, got, c.want)
		}
	}
}

func TestUpdatesShareACommitAndFailAlone(t *testing.T) {
	const writers = 200
	var commits atomic.Int32
	var started sync.WaitGroup
	started.Add(writers)
	b := open(t, filepath.Join(t.TempDir(), "db"), BoltOptions{Failpoint: func(step string) error {
		if step == "commit" {
			commits.Add(1)
			started.Wait() // the others pile up behind the first
		}
		return nil
	}})
	refused := errors.New("refused")
	var all sync.WaitGroup
	var want []string
	for i := range writers {
		key, fails := fmt.Sprintf("%03d", i), i%2 == 1
		if !fails {
			want = append(want, key+"=v")
		}
		all.Go(func() {
			started.Done()
			err := b.Update(func(w Writer) error {
				w.Put(table, []byte(key), []byte("v"))
				if !fails {
					return nil
				}
				w.Delete(table, fmt.Appendf(nil, "%03d", i-1))
				w.Put(table, []byte("000"), []byte("spoilt"))
				return refused
			})
			if (err != nil) != fails {
				t.Errorf("update %d: %v", i, err)
			}
		})
	}
	all.Wait()
	wantAll(t, b, want...)
	if n := commits.Load(); n >= writers/2 {
		t.Errorf("%d updates took %d commits", writers/2, n)
	}
}

func TestFailedCommitChangesNothingAndPasses(t *testing.T) {
	var full atomic.Bool
	b := open(t, filepath.Join(t.TempDir(), "db"), BoltOptions{Failpoint: func(string) error {
		if full.Load() {
			return ErrFull
		}
		return nil
	}})
	full.Store(true)
	if err := b.Update(put("a", "1")); !errors.Is(err, ErrFull) {
		t.Errorf("got %v, want ErrFull", err)
	}
	full.Store(false)
	if err := b.Update(func(w Writer) error { _ = put("c", "3")(w); panic("bug") }); err == nil {
		t.Error("an update that panicked succeeded")
	}
	if err := b.Update(put("b", "2")); err != nil {
		t.Fatal(err)
	}
	wantAll(t, b, "b=2")
}

func TestReaderNeitherWaitsForACommitNorSeesIt(t *testing.T) {
	var b *Bolt
	var during []string
	b = open(t, filepath.Join(t.TempDir(), "db"), BoltOptions{Failpoint: func(step string) error {
		if step == "commit" {
			during = scan(t, b, "", "")
		}
		return nil
	}})
	if err := errors.Join(b.Update(put("a", "1")), b.Update(put("a", "2", "b", "3"))); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(during, []string{"a=1"}) {
		t.Errorf("during the second commit a reader saw %q", during)
	}
}

func TestReaderNeverSeesACommitWhoseSyncFailed(t *testing.T) {
	b := open(t, filepath.Join(t.TempDir(), "db"), BoltOptions{})
	unsyncable, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err = errors.Join(err, b.logs[0].Close()); err != nil {
		t.Fatal(err)
	}
	b.logs[0].File = unsyncable
	failure := b.Update(put("a", "1"))
	if failure == nil {
		t.Fatal("an update succeeded without its sync")
	}
	if err := b.View(func(Reader) error { return nil }); !errors.Is(err, failure) {
		t.Errorf("the view returned %v", err)
	}
	if err := b.Update(put("b", "2")); !errors.Is(err, failure) {
		t.Errorf("a later update returned %v", err)
	}
}

func TestOneOpenerAtATime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	b := open(t, path, BoltOptions{})
	if _, err := OpenBolt(path, BoltOptions{}); !errors.Is(err, ErrLocked) {
		t.Errorf("a second open returned %v", err)
	}
	if err := errors.Join(b.Update(put("a", "1")), b.Close()); err != nil {
		t.Fatal(err)
	}
	if err := b.Update(put("b", "2")); !errors.Is(err, ErrClosed) {
		t.Errorf("an update after Close returned %v", err)
	}
	wantAll(t, open(t, path, BoltOptions{}), "a=1")
}
