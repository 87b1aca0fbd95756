// Package kvtest is the contract that every kv.Store passes.
package kvtest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/terracefs/terrace/internal/kv"
)

// Run tests a kind of store, whose logs should fill after a few hundred bytes. Each call of create makes
// an empty one, and returns what opens it.
func Run(t *testing.T, create func(*testing.T) (open func() kv.Store)) {
	t.Run("model", func(t *testing.T) { agreesWithModel(t, create(t)) })
	t.Run("crowd", func(t *testing.T) { crowd(t, create(t)()) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var (
	errRefused = errors.New("refused")
	tables     = []kv.Table{0, 3, 31}
)

type place struct {
	table kv.Table
	key   string
}

type model map[place]string

func randomKey(rng *rand.Rand, longest int) string {
	key := make([]byte, rng.IntN(longest+1))
	for i := range key {
		key[i] = "\x00\x01'a\\\x7f\x80\xff"[rng.IntN(8)]
	}
	return string(key)
}

func (m model) change(rng *rand.Rand, w kv.Writer) {
	for range 1 + rng.IntN(30) {
		at := place{tables[rng.IntN(len(tables))], "k" + randomKey(rng, 4)}
		if rng.IntN(3) == 0 {
			delete(m, at)
			w.Delete(at.table, []byte(at.key))
		} else {
			m[at] = fmt.Sprint(rng.Uint32())
			w.Put(at.table, []byte(at.key), []byte(m[at]))
		}
	}
}

func (m model) compare(r kv.Reader, table kv.Table, prefix, from string) error {
	var got, want []string
	for at, value := range m {
		if at.table == table && strings.HasPrefix(at.key, prefix) && at.key >= from {
			want = append(want, fmt.Sprintf("%x %s", at.key, value))
		}
	}
	slices.Sort(want)
	if value := r.Get(table, []byte(from)); string(value) != m[place{table, from}] {
		return fmt.Errorf("table %d has %q at %q, want %q", table, value, from, m[place{table, from}])
	}
	for key, value := range r.Scan(table, []byte(prefix), []byte(from)) {
		got = append(got, fmt.Sprintf("%x %s", key, value))
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("table %d, prefix %q from %q: got %q, want %q", table, prefix, from, got, want)
	}
	return nil
}

func (m model) compareSome(rng *rand.Rand, r kv.Reader) error {
	return m.compare(r, tables[rng.IntN(len(tables))], "k"+randomKey(rng, 1), "k"+randomKey(rng, 4))
}

func (m model) compareAll(r kv.Reader) (err error) {
	for _, table := range tables {
		err = errors.Join(err, m.compare(r, table, "", ""))
	}
	return err
}

func agreesWithModel(t *testing.T, open func() kv.Store) {
	rounds := 4
	if os.Getenv("TERRACE_LONG") == "1" {
		rounds = 100
	}
	rng, want, s := rand.New(rand.NewPCG(1, 2)), model{}, open()
	steps := func(n int) {
		for range n {
			next, verdict := maps.Clone(want), []error{errRefused, nil, nil, nil}[rng.IntN(4)]
			err := s.Update(func(w kv.Writer) error {
				next.change(rng, w)
				if err := next.compareSome(rng, w); err != nil {
					return err
				}
				return verdict
			})
			if !errors.Is(err, verdict) {
				t.Fatal(err)
			}
			if err == nil {
				want = next
			}
			must(t, s.View(func(r kv.Reader) error { return want.compareSome(rng, r) }))
		}
	}
	for range rounds {
		steps(30)
		must(t, s.View(func(r kv.Reader) error { // a long view outlasts several checkpoints
			before := want
			steps(15)
			return before.compareAll(r)
		}))
		must(t, s.Close())
		if err := s.Update(func(kv.Writer) error { return nil }); !errors.Is(err, kv.ErrClosed) {
			t.Fatalf("an update after Close returned %v", err)
		}
		s = open()
		must(t, s.View(want.compareAll))
	}
	var snapshot bytes.Buffer
	path := filepath.Join(t.TempDir(), "snapshot")
	must(t, s.Snapshot(&snapshot))
	must(t, os.WriteFile(path, snapshot.Bytes(), 0o600))
	must(t, kv.WithBolt(path, func(b *kv.Bolt) error { return b.View(want.compareAll) }))
}

// crowd checks that updates fail alone, and that readers see whole commits and their own.
func crowd(t *testing.T, s kv.Store) {
	x, y := []byte("x"), make([]byte, kv.MaxKeySize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(y)
	var all sync.WaitGroup
	for writer := range 8 {
		all.Go(func() {
			for i := range 12 {
				own, fails := fmt.Append(nil, writer, "-", i), i%3 == 0
				err := s.Update(func(w kv.Writer) error {
					w.Put(1, own, own)
					if w.Put(1, x, own); fails {
						w.Put(1, append(y[:len(y):len(y)], 0), own) // too long
					}
					w.Put(2, y, own)
					return nil
				})
				if (err != nil) != fails {
					t.Errorf("update %s: %v", own, err)
				}
				err = s.View(func(r kv.Reader) error {
					if a, b := r.Get(1, x), r.Get(2, y); !bytes.Equal(a, b) || (r.Get(1, own) == nil) != fails {
						return fmt.Errorf("after %s, x is %q, y is %q, and its own key %q", own, a, b, r.Get(1, own))
					}
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
}
