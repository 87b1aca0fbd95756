package namespace

import (
	"bytes"

	"github.com/terracefs/terrace/internal/kv"
)

// Batch makes many changes in one transaction cheaper, by holding back the counters until end is called.
func (tx *Tx) Batch() (end func()) {
	c := &counters{Writer: tx.w}
	tx.r, tx.w = c, c
	return func() {
		tx.r, tx.w = c.Writer, c.Writer
		for _, held := range c.held {
			if held.value != nil {
				tx.w.Put(held.table, held.key, held.value)
			}
		}
	}
}

// counters keeps back the few records that every member changes, so that each is stored once.
// Their tables must not be scanned meanwhile.
type counters struct {
	kv.Writer
	held []counter
}

type counter struct {
	table      kv.Table
	key, value []byte // no value once it is deleted
}

func (c *counters) find(table kv.Table, key []byte) *counter {
	for i := range c.held {
		if held := &c.held[i]; held.table == table && bytes.Equal(held.key, key) {
			return held
		}
	}
	return nil
}

func (c *counters) Get(table kv.Table, key []byte) []byte {
	if held := c.find(table, key); held != nil {
		return held.value
	}
	return c.Writer.Get(table, key)
}

func (c *counters) Put(table kv.Table, key, value []byte) {
	if table != tUsage && table != tSerials && table != tPacks {
		c.Writer.Put(table, key, value)
	} else if held := c.find(table, key); held != nil {
		held.value = value
	} else {
		c.held = append(c.held, counter{table, key, value})
	}
}

func (c *counters) Delete(table kv.Table, key []byte) {
	if held := c.find(table, key); held != nil {
		held.value = nil
	}
	c.Writer.Delete(table, key)
}
