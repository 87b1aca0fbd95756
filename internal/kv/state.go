package kv

import (
	"bytes"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"

	"github.com/tidwall/btree"
	"go.etcd.io/bbolt"
)

// state is the whole store at one commit: the database, under the changes that have yet to reach it.
type state struct {
	active layer
	frozen *layer // on its way into the database, or nil
	base   bottom
}

// bottom is a database as one checkpoint left it. It stays so until its last user releases it.
type bottom interface {
	get(table Table, key []byte) []byte
	// seek returns the first key that is not below from, or nil.
	seek(table Table, from []byte) (c cursor, key, value []byte)
	acquire() bool
	release()
}

type cursor interface {
	Next() (key, value []byte)
}

func (s *state) Get(table Table, key []byte) []byte {
	if c, ok := s.active.get(table, key); ok {
		return c.value()
	}
	return s.getBelow(table, key)
}

// getBelow ignores the active layer.
func (s *state) getBelow(table Table, key []byte) []byte {
	if c, ok := s.frozen.get(table, key); ok {
		return c.value()
	}
	return s.base.get(table, key)
}

func (s *state) Scan(table Table, prefix, from []byte) iter.Seq2[[]byte, []byte] {
	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	return func(yield func(k, v []byte) bool) {
		var layers [2]layerCursor // the older first
		layers[0].seek(s.frozen, table, from)
		layers[1].seek(&s.active, table, from)
		stored, storedKey, storedValue := s.base.seek(table, from)
		for {
			key, value := storedKey, storedValue
			for i := range layers {
				if c := &layers[i]; c.key != nil && (key == nil || bytes.Compare(c.key, key) <= 0) {
					key, value = c.key, c.value
				}
			}
			if key == nil || !bytes.HasPrefix(key, prefix) || value != nil && !yield(key, value) {
				return
			}
			for i := range layers {
				if bytes.Equal(layers[i].key, key) {
					layers[i].next()
				}
			}
			if bytes.Equal(storedKey, key) {
				storedKey, storedValue = stored.Next()
			}
		}
	}
}

// writer makes the next state from a batch of updates, and the log record that leads to it. It
// keeps an undo list, so that one update can fail alone.
type writer struct {
	state
	forked [maxTables]bool
	hints  [maxTables]btree.PathHint // a key is mostly near the last, or the same
	record record
	undo   []previous
}

// previous is what the active layer held for a key.
type previous struct {
	table Table
	change
	present bool
}

// begin starts from a published state, which it leaves as it is.
func (w *writer) begin(from state) {
	w.state, w.forked, w.record = from, [maxTables]bool{}, w.record.reset()
}

func (w *writer) Get(table Table, key []byte) []byte {
	if active := w.active[table]; active != nil {
		if c, ok := active.GetHint(probe(key), &w.hints[table]); ok {
			return c.value()
		}
	}
	return w.getBelow(table, key)
}

func (w *writer) Put(table Table, key, value []byte) {
	// Once it is in the log, a change must be one that the database will take.
	if len(key) == 0 || len(key) > MaxKeySize || len(value) > bbolt.MaxValueSize {
		panic(fmt.Sprintf("a key of %d bytes with a value of %d", len(key), len(value)))
	}
	if !w.forked[table] {
		w.active[table], w.forked[table] = w.active.fork(table), true
	}
	was := previous{table: table}
	if len(value) == 0 && w.getBelow(table, key) == nil {
		// Queues would otherwise fill with deletions, for every scan to step over.
		if was.change, was.present = w.active[table].DeleteHint(probe(key), &w.hints[table]); !was.present {
			return
		}
	} else {
		c := newChange(key, value)
		if was.change, was.present = w.active[table].SetHint(c, &w.hints[table]); !was.present {
			was.change = c
		}
	}
	w.undo, w.record = append(w.undo, was), w.record.add(table, key, value)
}

func (w *writer) Delete(table Table, key []byte) { w.Put(table, key, nil) }

// apply runs one update, and takes its changes back if it fails.
func (w *writer) apply(fn func(Writer) error) (err error) {
	w.undo = w.undo[:0]
	size := len(w.record)
	defer func() {
		switch p := recover().(type) {
		case nil:
		case unreadable:
			err = p.error
		default:
			err = fmt.Errorf("panic in a transaction: %v\n%s", p, debug.Stack())
		}
		if err != nil {
			w.record = w.record[:size]
			w.rollBack()
		}
	}()
	return fn(w)
}

func (w *writer) rollBack() {
	for _, was := range slices.Backward(w.undo) {
		if was.present {
			w.active[was.table].Set(was.change)
		} else {
			w.active[was.table].Delete(was.change)
		}
	}
}
