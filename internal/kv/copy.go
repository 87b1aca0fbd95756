package kv

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"iter"
)

// ErrBadCopy means that a copy of a store does not read back as the store did.
var ErrBadCopy = errors.New("the copy of the metadata differs from the original")

// Rows yields all that a reader sees, in order.
func Rows(r Reader) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for table := range Table(maxTables) {
			for key, value := range r.Scan(table, nil, nil) {
				if !yield(Row{table, key, value}) {
					return
				}
			}
		}
	}
}

// Digest sums up rows, to compare a copy with its original.
type Digest struct {
	Rows    int64
	hash    hash.Hash
	encoded record
}

// NewDigest returns the digest of no rows.
func NewDigest() *Digest { return &Digest{hash: sha256.New()} }

// Add takes in the next row.
func (d *Digest) Add(row Row) {
	d.encoded = d.encoded[:0].add(row.Table, row.Key, row.Value)
	d.hash.Write(d.encoded)
	d.Rows++
}

// Verify returns ErrBadCopy unless both have seen the same rows in the same order.
func (d *Digest) Verify(other *Digest) error {
	if string(d.hash.Sum(nil)) != string(other.hash.Sum(nil)) {
		return ErrBadCopy
	}
	return nil
}

// CopyToBolt writes one state of a store to a new bbolt file, reads that back, and counts its rows.
func CopyToBolt(path string, from Store) (rows int64, err error) {
	sent, stored := NewDigest(), NewDigest()
	err = WithBolt(path, func(to *Bolt) error {
		return from.View(func(r Reader) error { return WriteRows(context.Background(), to, sent.tee(Rows(r))) })
	})
	if err != nil {
		return 0, err
	}
	err = WithBolt(path, func(to *Bolt) error {
		return to.View(func(r Reader) error {
			for row := range Rows(r) {
				stored.Add(row)
			}
			return sent.Verify(stored)
		})
	})
	return sent.Rows, err
}

// WithBolt opens the store at path for as long as fn runs.
func WithBolt(path string, fn func(*Bolt) error) error {
	b, err := OpenBolt(path, BoltOptions{})
	if err != nil {
		return err
	}
	return errors.Join(fn(b), b.Close())
}

// tee adds rows to the digest as they pass.
func (d *Digest) tee(rows iter.Seq[Row]) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for row := range rows {
			if d.Add(row); !yield(row) {
				return
			}
		}
	}
}

// WriteRows makes any number of changes, in order and in many transactions.
func WriteRows(ctx context.Context, to Store, changes iter.Seq[Row]) error {
	batch := record(nil).reset()
	for row := range changes {
		if batch = batch.add(row.Table, row.Key, row.Value); len(batch) > logLimit/4 {
			if err := cmp.Or(to.Update(batch.replay), ctx.Err()); err != nil {
				return err
			}
			batch = batch.reset()
		}
	}
	return to.Update(batch.replay)
}
