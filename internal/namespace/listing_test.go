package namespace

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
)

// The files of a folder lie in runs, far apart, out of order, and twice over.
func TestListAgreesWithLookups(t *testing.T) {
	f, rng := newFixture(t), rand.New(rand.NewPCG(1, 2))
	dir := f.share.Root()
	f.must(f.ns.Update(f.share, func(tx *Tx) error {
		other, _, err := tx.Create(root, dir, "other", NewFile{Type: Dir})
		f.must(err)
		var made []ID
		for i := range 600 {
			in := dir
			if i > 200 && i/20%3 == 0 || i > 400 && rng.IntN(4) == 0 {
				in = other.ID
			}
			ino, _, err := tx.Create(root, in, fmt.Sprint(i), NewFile{Type: Symlink, Target: fmt.Sprint("to ", i)})
			f.must(err)
			if made = append(made, ino.ID); i > 300 && rng.IntN(10) == 0 {
				_, err := tx.Link(root, made[len(made)-1-rng.IntN(3)], dir, fmt.Sprint("link ", i))
				f.must(err)
			}
		}
		return nil
	}))
	f.view(func(v *View) {
		var want []Entry
		for e := range v.Entries(dir, 0) {
			want = append(want, e)
		}
		for _, page := range []int{1, 7, longestRun, 1000} {
			var got []Entry
			for after, before := uint64(0), -1; len(got) > before; {
				before = len(got)
				f.must(v.List(dir, after, func(e Entry, ino *Inode) bool {
					if alone, err := v.Inode(e.File); err != nil || !reflect.DeepEqual(ino, alone) {
						t.Fatalf("%s is listed as %+v, and is %+v, %v", e.Name, ino, alone, err)
					}
					got, after = append(got, e), e.Cookie
					return len(got)-before < page
				}))
			}
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("pages of %d gave %d entries of %d", page, len(got), len(want))
			}
		}
	})
}
