package kv

import (
	"bytes"
	"slices"
	"sort"
	"sync/atomic"
)

const (
	pageRows     = 128 // at which a page that grows is split
	pageOverhead = 256 // bytes
)

// page is all that a table holds from low up to high, so it also knows which keys are absent. Its rows
// never change once it is in a cache, and hold no pointers for the garbage collector to follow.
type page struct {
	table     Table
	low, high []byte // high is nil at the end of the table
	data      []byte
	rows      []span
	used      atomic.Bool // since eviction last came by
}

// span is where a key and its value lie in a page's data.
type span struct{ key, value, end int }

func pageBefore(a, b *page) bool {
	return a.table < b.table || a.table == b.table && bytes.Compare(a.low, b.low) < 0
}

func (p *page) size() int { return pageOverhead + cap(p.data) + 24*cap(p.rows) }

// reaches reports whether a key that is not below the page is in it.
func (p *page) reaches(key []byte) bool { return p.high == nil || bytes.Compare(key, p.high) < 0 }

func (p *page) row(i int) (key, value []byte) {
	s := p.rows[i]
	return p.data[s.key:s.value:s.value], p.data[s.value:s.end:s.end]
}

func (p *page) add(key, value []byte) {
	at := len(p.data)
	p.data = append(append(p.data, key...), value...)
	p.rows = append(p.rows, span{at, at + len(key), len(p.data)})
}

// search returns the first row that is not below a key.
func (p *page) search(key []byte) int {
	return sort.Search(len(p.rows), func(i int) bool {
		k, _ := p.row(i)
		return bytes.Compare(k, key) >= 0
	})
}

// merge returns the pages that replace p after the changes that fall in it, and moves c past those.
func (p *page) merge(c *layerCursor) []*page {
	last := &page{table: p.table, low: p.low, high: p.high}
	pages := []*page{last}
	add := func(key, value []byte) {
		if len(last.rows) == pageRows {
			last.high = slices.Clone(key)
			last = &page{table: p.table, low: last.high, high: p.high}
			pages = append(pages, last)
		}
		last.add(key, value)
	}
	for i := 0; ; c.next() {
		more := c.key != nil && p.reaches(c.key)
		for ; i < len(p.rows); i++ {
			key, value := p.row(i)
			if order := bytes.Compare(key, c.key); !more || order < 0 {
				add(key, value)
			} else if order > 0 {
				break
			}
		}
		if !more {
			return pages
		}
		if c.value != nil {
			add(c.key, c.value)
		}
	}
}
