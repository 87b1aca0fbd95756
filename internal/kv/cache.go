package kv

import (
	"bytes"
	"slices"
	"sync"

	"github.com/tidwall/btree"
)

// A miss reads so many rows. A scan doubles that with each further miss.
const firstRead, longestRead = 32, 1024

// unreadable is the panic that ends a transaction whose rows cannot be read.
type unreadable struct{ error }

// cache is a bottom that keeps some pages of a Database in memory. Each checkpoint has its own, and
// they share the pages that they have in common.
type cache struct {
	users
	limit int

	reading sync.RWMutex // is held to read from source, and guards it
	source  Source
	unpin   func()

	mu    sync.RWMutex // guards the rest
	pages *btree.BTreeG[*page]
	size  int
	hand  *page // where eviction goes on
}

func newCache(source Source, limit int) *cache {
	c := &cache{source: source, limit: limit, hand: &page{}, pages: btree.NewBTreeGOptions(pageBefore, btree.Options{NoLocks: true})}
	c.Store(1)
	return c
}

// after returns the cache of the database with a layer, which may be nil, written to it.
func (c *cache) after(l *layer) *cache {
	next := newCache(c.source, c.limit)
	c.mu.Lock()
	next.pages, next.size, next.hand = c.pages.Copy(), c.size, c.hand
	c.mu.Unlock()
	for table := range Table(maxTables) {
		var changes layerCursor
		for changes.seek(l, table, nil); changes.key != nil; {
			old := next.preceding(table, changes.key)
			if old == nil || !old.reaches(changes.key) {
				changes.next()
				continue
			}
			next.size -= old.size()
			for _, p := range old.merge(&changes) {
				next.insert(p)
				next.joinIfEmpty(p)
			}
		}
	}
	next.evict()
	return next
}

// pin lets the cache's users read on as before, whatever is written to the database.
func (c *cache) pin(db Database) error {
	if !c.acquire() {
		return nil
	}
	defer c.release()
	source, unpin, err := db.Pin()
	if err == nil {
		c.reading.Lock()
		c.source, c.unpin = source, unpin
		c.reading.Unlock()
	}
	return err
}

func (c *cache) release() {
	if c.Add(-1) == 0 && c.unpin != nil {
		c.unpin()
	}
}

// preceding returns the table's last page that starts at or before a key, or nil.
func (c *cache) preceding(table Table, key []byte) (found *page) {
	c.pages.Descend(&page{table: table, low: key}, func(p *page) bool {
		if p.table == table {
			found = p
		}
		return false
	})
	return found
}

func (c *cache) insert(p *page) {
	p.used.Store(true)
	c.pages.Set(p)
	c.size += p.size()
}

// joinIfEmpty gives an empty page's range to the page that ends where it starts. The head of a queue would
// otherwise be ever more pages for each scan to step over.
func (c *cache) joinIfEmpty(p *page) {
	if len(p.rows) > 0 {
		return
	}
	c.pages.Delete(p)
	c.size -= p.size()
	if before := c.preceding(p.table, p.low); before != nil && bytes.Equal(before.high, p.low) {
		c.size -= before.size()
		p = &page{table: p.table, low: before.low, high: p.high, data: before.data, rows: before.rows}
	}
	c.insert(p)
}

// evict goes round the pages, and drops those that were not used since it last came by.
func (c *cache) evict() {
	for c.size > c.limit {
		var next *page
		c.pages.Ascend(c.hand, func(p *page) bool {
			if !p.used.Swap(false) {
				next = p
			}
			return next == nil
		})
		if c.hand = (&page{}); next != nil {
			c.pages.Delete(next)
			c.size -= next.size()
			c.hand.table, c.hand.low = next.table, next.low
		}
	}
}

// page returns the page that a key falls in. If it has to read one, that has up to so many rows.
func (c *cache) page(table Table, key []byte, rows int) (_ *page, missed bool) {
	c.mu.RLock()
	p := c.preceding(table, key)
	c.mu.RUnlock()
	if p != nil && p.reaches(key) {
		if !p.used.Load() {
			p.used.Store(true)
		}
		return p, false
	}
	c.reading.RLock()
	run, err := c.source.Read(table, key, rows)
	c.reading.RUnlock()
	if err != nil {
		panic(unreadable{err})
	}
	return c.admit(table, key, run), true
}

// admit makes a page of the part of a run, around a key, that no other page has.
func (c *cache) admit(table Table, key []byte, run Run) *page {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &page{table: table, low: run.Low, high: run.High}
	switch before := c.preceding(table, key); {
	case before == nil:
	case before.reaches(key): // another reader was faster
		return before
	case bytes.Compare(before.high, p.low) > 0:
		p.low = before.high
	}
	c.pages.Ascend(&page{table: table, low: key}, func(next *page) bool {
		if next.table == table && p.reaches(next.low) {
			p.high = next.low
		}
		return false
	})
	for _, row := range run.Rows {
		if bytes.Compare(row.Key, p.low) >= 0 && p.reaches(row.Key) {
			p.add(row.Key, row.Value)
		}
	}
	p.low, p.high = slices.Clone(p.low), slices.Clone(p.high)
	c.insert(p)
	c.evict()
	return p
}

func (c *cache) get(table Table, key []byte) []byte {
	p, _ := c.page(table, key, firstRead)
	if i := p.search(key); i < len(p.rows) {
		if found, value := p.row(i); bytes.Equal(found, key) {
			return value
		}
	}
	return nil
}

func (c *cache) seek(table Table, from []byte) (_ cursor, key, value []byte) {
	p, _ := c.page(table, from, firstRead)
	at := &pageCursor{c, p, p.search(from), firstRead}
	key, value = at.Next()
	return at, key, value
}

type pageCursor struct {
	cache      *cache
	page       *page
	next, read int
}

func (c *pageCursor) Next() (key, value []byte) {
	for c.next == len(c.page.rows) {
		from := c.page.high
		if from == nil {
			return nil, nil
		}
		p, missed := c.cache.page(c.page.table, from, c.read)
		if c.page, c.next = p, p.search(from); missed {
			c.read = min(2*c.read, longestRead)
		}
	}
	c.next++
	return c.page.row(c.next - 1)
}
