package namespace

import (
	"fmt"
	"iter"
)

const (
	longestRun = 64
	// widestGap is in serial numbers. Stepping over so many records costs less than looking one up.
	widestGap = 16
)

// List calls fn with each of a folder's entries after a cookie, and its file, until fn returns false.
// The Inode is valid only during the call.
//
// Files that were made in a row are read in a row, so a listing costs the same in a store of any size.
func (v *View) List(dir ID, after uint64, fn func(Entry, *Inode) bool) error {
	if err := v.whole(dir); err != nil {
		return err
	}
	run := make([]Entry, 0, longestRun)
	for e := range v.Entries(dir, after) {
		if n := len(run); n == longestRun || n > 0 && (e.File <= run[n-1].File || e.File > run[n-1].File+widestGap) {
			if more, err := v.listRun(run, fn); !more {
				return err
			}
			run = run[:0]
		}
		run = append(run, e)
	}
	_, err := v.listRun(run, fn)
	return err
}

// listRun is List for entries whose files have rising ids.
func (v *View) listRun(run []Entry, fn func(Entry, *Inode) bool) (more bool, _ error) {
	if len(run) == 0 {
		return true, nil
	}
	ino := new(Inode)
	if len(run) == 1 {
		err := v.load(run[0].File, ino)
		return err == nil && fn(run[0], ino), err
	}
	for k, record := range v.r.Scan(tInodes, nil, idKey(run[0].File)) {
		id := ID(uint64At(k, 0))
		if id < run[0].File {
			continue
		}
		if id > run[0].File {
			break
		}
		if *ino = (Inode{}); !ino.decode(id, record) {
			return false, fmt.Errorf("%w: inode %#x cannot be decoded", ErrCorrupt, id)
		}
		if !fn(run[0], ino) {
			return false, nil
		}
		if run = run[1:]; len(run) == 0 {
			return true, nil
		}
	}
	return false, ErrStale
}

// Names yields, in the order of their bytes, a folder's entries whose names start with prefix and
// are not below from.
func (v *View) Names(dir ID, prefix, from string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for k, value := range v.r.Scan(tNames, idKey(dir).name(prefix), idKey(dir).name(max(prefix, from))) {
			d := decoder{buf: value, share: v.share}
			if !yield(Entry{Name: string(k[8:]), File: d.id(), Cookie: d.uint()}) {
				return
			}
		}
	}
}
