package kv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	// The file must never outgrow its mapping: to map it anew, bbolt waits until nobody reads, and
	// the base always does. Each start leaves room for it to double.
	usualMapSize, leastMapSize = 128 << 30, 1 << 30
	// Most keys rise, so pages that are nearly full seldom split again.
	fillPercent = 0.9
)

var positionKey = []byte("log") // a bucket, and its one key

// openDatabase settles for a smaller mapping where addresses are scarce, as under `ulimit -v`.
func openDatabase(path string, sync bool) (*bbolt.DB, error) {
	least := int64(leastMapSize)
	if info, err := os.Stat(path); err == nil {
		least = max(least, 2*info.Size())
	}
	for mapSize := max(usualMapSize, least); ; mapSize = max(mapSize/4, least) {
		db, err := openMapped(path, sync, mapSize)
		if !errors.Is(err, syscall.ENOMEM) {
			return db, err
		} else if mapSize == least {
			return nil, fmt.Errorf("cannot map %d MiB of it; raise `ulimit -v`: %w", least>>20, err)
		}
	}
}

func openMapped(path string, sync bool, mapSize int64) (*bbolt.DB, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout:         time.Millisecond,
		InitialMmapSize: int(mapSize),
		MaxSize:         int(mapSize),
		// The free list is stored, or each start would walk the whole file to find it.
		FreelistType: bbolt.FreelistMapType,
		NoSync:       !sync,
		NoGrowSync:   !sync,
		NoStatistics: true,
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = ErrLocked
	}
	return db, err
}

// position is what the database knows of its logs. It is stored field by field, in this order.
type position struct {
	Mark [markSize]byte // begins each record that belongs to this database
	Next uint64         // the first record that it does not hold
	// Whole is set if it may be opened without its logs: it was closed, or it is a snapshot.
	Whole bool
}

// base is the database as one checkpoint left it. All readers share its transaction, in which
// looking up keys changes nothing; one each would cost more than most of them read.
type base struct {
	tx      *bbolt.Tx
	buckets [maxTables]*bbolt.Bucket
	last    [maxTables][]byte // each table's last key, or nil: new keys mostly lie beyond it
	users
}

// users counts who reads a bottom. The store itself is one, until the next checkpoint.
type users struct{ atomic.Int64 }

func openBase(db *bbolt.DB) (*base, error) {
	tx, err := db.Begin(false)
	if err != nil {
		return nil, err
	}
	b := &base{tx: tx}
	for table := range b.buckets {
		if b.buckets[table] = tx.Bucket([]byte{byte(table)}); b.buckets[table] != nil {
			b.last[table], _ = b.buckets[table].Cursor().Last()
		}
	}
	b.Store(1)
	return b, nil
}

// acquire fails once the last user has gone.
func (u *users) acquire() bool {
	for n := u.Load(); n > 0; n = u.Load() {
		if u.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (b *base) release() {
	if b.Add(-1) == 0 {
		_ = b.tx.Rollback() // it is open
	}
}

func (b *base) get(table Table, key []byte) []byte {
	if bucket := b.buckets[table]; bucket != nil && bytes.Compare(key, b.last[table]) <= 0 {
		return bucket.Get(key)
	}
	return nil
}

func (b *base) seek(table Table, from []byte) (_ cursor, key, value []byte) {
	var c *bbolt.Cursor
	if bucket := b.buckets[table]; bucket != nil && bytes.Compare(from, b.last[table]) <= 0 {
		c = bucket.Cursor()
		key, value = c.Seek(from)
	}
	return c, key, value
}

func (b *base) position() (p position, err error) {
	bucket := b.tx.Bucket(positionKey)
	if bucket == nil {
		return position{Whole: true}, nil
	}
	return p, binary.Read(bytes.NewReader(bucket.Get(positionKey)), binary.BigEndian, &p)
}

// store writes a layer, which may be nil, to the database. It returns the new base once that is durable.
func store(db *bbolt.DB, l *layer, p position) (_ *base, err error) {
	defer func() {
		if p := recover(); p != nil { // which is how bbolt reports a damaged page
			err = fmt.Errorf("panic in a checkpoint: %v\n%s", p, debug.Stack())
		}
	}()
	var id int
	err = db.Update(func(tx *bbolt.Tx) error {
		id = tx.ID()
		for table := 0; l != nil && table < maxTables; table++ {
			if err := storeTable(tx, Table(table), l[table]); err != nil {
				return err
			}
		}
		bucket, err := tx.CreateBucketIfNotExists(positionKey)
		if err != nil {
			return err
		}
		encoded, _ := binary.Append(nil, binary.BigEndian, p) // it has a fixed size
		return bucket.Put(positionKey, encoded)
	})
	if errors.Is(err, bolterrors.ErrMaxSizeReached) {
		err = fmt.Errorf("%w: the database has outgrown its mapping; restart the mds", ErrFull)
	}
	switch {
	case err == nil:
		return openBase(db)
	case isVisible(db, id):
		// Its last sync failed. bbolt now takes the pages that the readers and the disk rely on for free.
		return nil, errors.New(err.Error())
	}
	return nil, noteFull(err)
}

func isVisible(db *bbolt.DB, id int) (visible bool) {
	err := db.View(func(tx *bbolt.Tx) error {
		visible = tx.ID() == id
		return nil
	})
	return visible || err != nil
}

func storeTable(tx *bbolt.Tx, table Table, all *changes) error {
	if all == nil {
		return nil
	}
	bucket, err := tx.CreateBucketIfNotExists([]byte{byte(table)})
	if err != nil {
		return err
	}
	bucket.FillPercent = fillPercent
	all.Scan(func(c change) bool {
		if c.value() == nil {
			err = bucket.Delete(c.key())
		} else {
			err = bucket.Put(c.key(), c.value())
		}
		return err == nil
	})
	return err
}
