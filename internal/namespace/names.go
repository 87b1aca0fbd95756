package namespace

import "iter"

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
