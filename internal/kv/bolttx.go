package kv

import (
	"bytes"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"

	"go.etcd.io/bbolt"
)

// Most keys rise, so pages that are nearly full seldom split again.
const fillPercent = 0.9

// boltTx is one bbolt transaction. A writable one carries a whole batch of updates, and keeps an
// undo log so that one of them can fail alone.
type boltTx struct {
	tx      *bbolt.Tx
	buckets [32]*bbolt.Bucket
	undo    []previous
	dirty   bool
	err     error // spoils the whole batch
}

type previous struct {
	table      Table
	key, value []byte
}

// bucket returns nil for a table that a reader finds missing.
func (t *boltTx) bucket(table Table) *bbolt.Bucket {
	if b := t.buckets[table]; b != nil {
		return b
	}
	name := []byte{byte(table)}
	b := t.tx.Bucket(name)
	if b == nil && t.tx.Writable() {
		var err error
		b, err = t.tx.CreateBucket(name)
		t.note(err)
	}
	if b != nil {
		b.FillPercent = fillPercent
		t.buckets[table] = b
	}
	return b
}

func (t *boltTx) note(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *boltTx) Get(table Table, key []byte) []byte {
	if b := t.bucket(table); b != nil {
		return b.Get(key)
	}
	return nil
}

func (t *boltTx) Scan(table Table, prefix, from []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(k, v []byte) bool) {
		b := t.bucket(table)
		if b == nil {
			return
		}
		if bytes.Compare(from, prefix) < 0 {
			from = prefix
		}
		c := b.Cursor()
		for k, v := c.Seek(from); k != nil && bytes.HasPrefix(k, prefix); k, v = c.Next() {
			if !yield(k, v) {
				return
			}
		}
	}
}

func (t *boltTx) Put(table Table, key, value []byte) {
	t.undo = append(t.undo, previous{table, key, t.Get(table, key)})
	t.set(table, key, value)
}

func (t *boltTx) Delete(table Table, key []byte) { t.Put(table, key, nil) }

func (t *boltTx) set(table Table, key, value []byte) {
	switch b := t.bucket(table); {
	case b == nil:
	case value == nil:
		t.note(b.Delete(key))
	default:
		t.note(b.Put(key, value))
	}
}

// apply runs one update, and takes its changes back if it fails.
func (t *boltTx) apply(fn func(Writer) error) (err error) {
	t.undo = t.undo[:0]
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic in a transaction: %v\n%s", p, debug.Stack())
			t.note(err)
		}
	}()
	if err := fn(t); err != nil {
		for _, p := range slices.Backward(t.undo) {
			t.set(p.table, p.key, p.value)
		}
		return err
	}
	t.dirty = t.dirty || len(t.undo) > 0
	return nil
}
