package kv

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/zeebo/xxh3"
)

// A record is one commit: the database's mark, a checksum of all that follows it, the record's
// number and its size. Each change is then a table, two sizes as varints, a key and a value.
type record []byte

const (
	markSize   = 8
	sumAt      = markSize
	numberAt   = sumAt + 8
	sizeAt     = numberAt + 8
	headerSize = sizeAt + 8
)

// reset returns a record with no changes, in the same memory unless that is unusually large.
func (r record) reset() record {
	if cap(r) < headerSize || cap(r) > logLimit {
		return make(record, headerSize)
	}
	return r[:headerSize]
}

func (r record) empty() bool    { return len(r) == headerSize }
func (r record) number() uint64 { return binary.BigEndian.Uint64(r[numberAt:]) }

func (r record) add(table Table, key, value []byte) record {
	r = binary.AppendUvarint(append(r, byte(table)), uint64(len(key)))
	r = binary.AppendUvarint(r, uint64(len(value)))
	return append(append(r, key...), value...)
}

func (r record) seal(p position) {
	copy(r, p.Mark[:])
	binary.BigEndian.PutUint64(r[numberAt:], p.Next)
	binary.BigEndian.PutUint64(r[sizeAt:], uint64(len(r)))
	binary.BigEndian.PutUint64(r[sumAt:], xxh3.Hash(r[numberAt:]))
}

// replay makes the changes of a record whose checksum is right.
func (r record) replay(w Writer) error { return replayChanges(r[headerSize:], w) }

func replayChanges(rest []byte, w Writer) error {
	for len(rest) > 0 {
		keySize, n := binary.Uvarint(rest[1:])
		valueSize, m := binary.Uvarint(rest[1+n:])
		data := rest[1+n+m:]
		w.Put(Table(rest[0]), data[:keySize], data[keySize:keySize+valueSize])
		rest = data[keySize+valueSize:]
	}
	return nil
}

// records yields every whole record in a log that bears the mark, with its offset. It looks past
// a broken one, so that damage in the middle of a log does not pass for its end.
func records(log []byte, mark [markSize]byte) iter.Seq2[int, record] {
	return func(yield func(int, record) bool) {
		for at := 0; ; {
			skip := bytes.Index(log[at:], mark[:])
			if at += skip; skip < 0 || len(log)-at < headerSize {
				return
			}
			rest := log[at:]
			size := binary.BigEndian.Uint64(rest[sizeAt:])
			if size < headerSize || size > uint64(len(rest)) || xxh3.Hash(rest[numberAt:size]) != binary.BigEndian.Uint64(rest[sumAt:]) {
				at++
				continue
			}
			if !yield(at, record(rest[:size])) {
				return
			}
			at += int(size)
		}
	}
}
