package kv

import (
	"errors"
	"io"
	"iter"
)

// Errors that a Store returns.
var (
	ErrLocked = errors.New("in use by another process")
	ErrClosed = errors.New("the metadata store is closed")
	ErrFull   = errors.New("the metadata disk is full")
)

// MaxKeySize is the longest key, which PostgreSQL can still index.
const MaxKeySize = 2048

// Table is one ordered space of keys.
type Table uint8

// Reader sees one consistent state. The slices that it returns die with the transaction.
type Reader interface {
	// Get returns nil if the key is absent.
	Get(t Table, key []byte) []byte
	// Scan yields, in order, the keys that start with prefix and are not below from.
	// The table must not change while a scan is under way.
	Scan(t Table, prefix, from []byte) iter.Seq2[[]byte, []byte]
}

// Writer changes the state, and reads its own changes.
type Writer interface {
	Reader
	// Put stores a value, which must not be empty.
	Put(t Table, key, value []byte)
	Delete(t Table, key []byte)
}

// Store runs serializable transactions. None ever sees state that a power cut could undo.
type Store interface {
	View(fn func(Reader) error) error
	// Update returns once fn's changes are durable. If fn fails, they are discarded.
	// Other callers wait for fn, so it must not block.
	Update(fn func(Writer) error) error
	// Snapshot writes a consistent copy of the whole store.
	Snapshot(w io.Writer) error
	Close() error
}
