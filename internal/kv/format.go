package kv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// Format is the one version of all the metadata: a store's files or tables, and the records in them.
// docs/compatibility.md says when and how to raise it.
const Format = 1

// ErrNewer means that a later release has written the metadata.
var ErrNewer = errors.New("run the release that wrote it, or a later one")

// Every format keeps its number under this key of the first table, as a varint.
const formatTable Table = 0

var formatKey = []byte("format")

// CheckFormat fails with ErrNewer for a format that this release cannot read.
func CheckFormat(found uint64) error {
	if found > Format {
		return fmt.Errorf("the metadata has format %d, and this release reads up to format %d; %w", found, Format, ErrNewer)
	}
	return nil
}

// Stamp gives a new store its format, and reports that it was new. It checks that of any other.
func Stamp(w Writer) (isNew bool, err error) {
	if stored := w.Get(formatTable, formatKey); stored != nil {
		return false, checkStoredFormat(stored)
	}
	w.Put(formatTable, formatKey, binary.AppendUvarint(nil, Format))
	return true, nil
}

func checkStoredFormat(value []byte) error {
	found, _ := binary.Uvarint(value)
	return CheckFormat(found)
}

// checkLoggedFormat finds an upgrade that has not reached the database yet.
func checkLoggedFormat(missed []logged) error {
	var w formatWatcher
	for _, r := range missed {
		if err := r.replay(&w); err != nil {
			return err
		}
	}
	return checkStoredFormat(w.last)
}

// formatWatcher is a Writer to replay into, which keeps nothing but the format.
type formatWatcher struct {
	Writer
	last []byte
}

func (w *formatWatcher) Put(t Table, key, value []byte) {
	if t == formatTable && bytes.Equal(key, formatKey) {
		w.last = value
	}
}
