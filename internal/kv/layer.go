package kv

import (
	"bytes"
	"encoding/binary"

	"github.com/tidwall/btree"
)

const (
	maxTables = 32
	headSize  = 8
)

// change is a key and then its value. It has no value if the key is deleted.
type change struct {
	data    []byte
	keySize int
	head    uint64 // the start of the key, which settles most comparisons
}

// newChange copies its arguments.
func newChange(key, value []byte) change {
	c := probe(key)
	c.data = append(append(make([]byte, 0, len(key)+len(value)), key...), value...)
	return c
}

// probe is what a key is looked up by.
func probe(key []byte) change {
	var head [headSize]byte
	copy(head[:], key)
	return change{key, len(key), binary.BigEndian.Uint64(head[:])}
}

func less(a, b change) bool {
	if a.head != b.head {
		return a.head < b.head
	}
	return bytes.Compare(a.key(), b.key()) < 0
}

func (c change) key() []byte { return c.data[:c.keySize:c.keySize] }

func (c change) value() []byte {
	if len(c.data) == c.keySize {
		return nil
	}
	return c.data[c.keySize:]
}

type changes = btree.BTreeG[change]

// layer holds, by table, the changes that are in one log and not yet in the database. Once
// published it never changes: a writer works on copies, which share their nodes with it.
type layer [maxTables]*changes

func (l *layer) get(table Table, key []byte) (change, bool) {
	if l == nil || l[table] == nil {
		return change{}, false
	}
	return l[table].Get(probe(key))
}

// fork returns a table's changes, for a writer.
func (l *layer) fork(table Table) *changes {
	if l[table] != nil {
		return l[table].Copy()
	}
	// Small nodes, since every commit copies those that it touches.
	return btree.NewBTreeGOptions(less, btree.Options{Degree: 8, NoLocks: true})
}

// layerCursor walks a table of a layer. Its key is nil at the end.
type layerCursor struct {
	iter       btree.IterG[change]
	key, value []byte
}

func (c *layerCursor) seek(l *layer, table Table, from []byte) {
	if l != nil && l[table] != nil {
		c.iter = l[table].Iter()
		c.load(c.iter.Seek(probe(from)))
	}
}

func (c *layerCursor) next() { c.load(c.iter.Next()) }

func (c *layerCursor) load(found bool) {
	if c.key = nil; found {
		item := c.iter.Item()
		c.key, c.value = item.key(), item.value()
	}
}
