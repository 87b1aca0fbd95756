package namespace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/terracefs/terrace/internal/kv"
)

// TestTreeBehavesLikeTheKernel runs the same operations here and in a local folder.
func TestTreeBehavesLikeTheKernel(t *testing.T) { behavesLikeTheKernel(t, openStore(t)) }

func behavesLikeTheKernel(t *testing.T, store kv.Store) {
	base, runs := t.TempDir(), 0
	paths := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 3), func(names []string) string {
		return "/" + strings.Join(names, "/")
	})
	rapid.Check(t, func(t *rapid.T) {
		runs++
		f, dir := addFixture(t, store, fmt.Sprint(runs)), filepath.Join(base, fmt.Sprint(runs))
		f.must(os.Mkdir(dir, 0o755))
		agree := func(ours, kernels error) {
			if (ours == nil) != (kernels == nil) {
				t.Fatalf("we say %v, the kernel %v", ours, kernels)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"mkdir": func(t *rapid.T) {
				p := paths.Draw(t, "path")
				agree(f.create(root, p, Dir, 0o755), os.Mkdir(dir+p, 0o755))
			},
			"create": func(t *rapid.T) {
				p := paths.Draw(t, "path")
				agree(f.create(root, p, Regular, 0o644), syscall.Mknod(dir+p, syscall.S_IFREG|0o644, 0))
			},
			"remove": func(t *rapid.T) {
				p := paths.Draw(t, "path")
				agree(f.remove(root, p), os.Remove(dir+p))
			},
			"link": func(t *rapid.T) {
				from, to := paths.Draw(t, "from"), paths.Draw(t, "to")
				agree(f.link(from, to), os.Link(dir+from, dir+to))
			},
			"rename": func(t *rapid.T) {
				from, to := paths.Draw(t, "from"), paths.Draw(t, "to")
				agree(f.rename(root, from, to), syscall.Rename(dir+from, dir+to))
			},
			"": func(t *rapid.T) {
				f.check()
				if ours, kernels := f.describe(), describeLocal(f, dir); !slices.Equal(ours, kernels) {
					t.Fatalf("we have %q, the kernel %q", ours, kernels)
				}
			},
		})
	})
}

// describe lists the tree by way of each file's own paths, which tests that index too.
func (f *fixture) describe() (lines []string) {
	f.view(func(v *View) {
		for _, id := range v.Files(f.share.Root(), 1000) {
			ino, err := v.Inode(id)
			f.must(err)
			paths, err := v.Paths(ino)
			f.must(err)
			for _, p := range paths {
				lines = append(lines, describeLine(p, ino.Type == Dir, uint64(ino.Links)))
			}
		}
	})
	slices.Sort(lines)
	return lines
}

func describeLine(path string, dir bool, links uint64) string {
	if dir { // not every file system counts a folder's links
		return path + "/"
	}
	return fmt.Sprint(path, " ", links)
}

func describeLocal(f *fixture, dir string) (lines []string) {
	f.must(filepath.Walk(dir, func(p string, info fs.FileInfo, err error) error {
		if err == nil && p != dir {
			lines = append(lines, describeLine(p[len(dir):], info.IsDir(), info.Sys().(*syscall.Stat_t).Nlink))
		}
		return err
	}))
	slices.Sort(lines)
	return lines
}

func TestNames(t *testing.T) {
	f := newFixture(t)
	for name, want := range map[string]error{
		"caf\xe9 \xff\n*": nil, strings.Repeat("x", MaxName): nil, "...": nil,
		strings.Repeat("x", MaxName+1): ErrNameTooLong, "": ErrInvalid,
		".": ErrBadName, "..": ErrBadName, "a/b": ErrBadName, "a\x00": ErrBadName,
	} {
		f.want(f.ns.Update(f.share, func(tx *Tx) error {
			_, _, err := tx.Create(root, f.share.Root(), name, NewFile{Type: FIFO})
			return err
		}), want)
	}
}

// A listing that is resumed after each entry meets every lasting name once, whatever happens around it.
func TestCookiesOutliveChanges(t *testing.T) {
	f := newFixture(t)
	want := []string{"e", "d", "c", "b", "a"}
	for _, name := range want {
		f.must(f.create(root, "/"+name, Regular, 0o644))
	}
	var got []string
	for cookie, more := uint64(0), true; more; {
		more = false
		f.view(func(v *View) {
			for e := range v.Entries(f.share.Root(), cookie) {
				got, cookie, more = append(got, e.Name), e.Cookie, true
				break
			}
		})
		if cookie <= 2 || len(got) > len(want) {
			t.Fatalf("cookie %d after %q", cookie, got)
		}
		for _, name := range want {
			f.must(errors.Join(f.create(root, "/new", Regular, 0o644), f.rename(root, "/new", "/"+name)))
			f.must(errors.Join(f.rename(root, "/"+name, "/away"), f.rename(root, "/away", "/"+name)))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("listed %q, want %q", got, want)
	}
}

func TestFileInUseOutlivesItsName(t *testing.T) {
	f := newFixture(t)
	f.write("/f", 10, 1)
	id := f.stat("/f").ID
	purge := func() { f.must(f.ns.Update(f.share, func(tx *Tx) error { return tx.Purge(id, f.used) })) }
	f.inUse[id] = true
	f.must(f.remove(root, "/f"))
	purge()
	f.view(func(v *View) {
		if orphans := v.Orphans(0, 10); !slices.Equal(orphans, []ID{id}) || len(f.garbage()) > 0 {
			t.Errorf("orphans %v, garbage %v", orphans, f.garbage())
		}
	})
	f.inUse[id] = false
	purge()
	_, err := f.ns.Inode(id)
	f.want(err, ErrStale)
	f.must(f.create(root, "/f", Regular, 0o644))
	if f.stat("/f").ID == id || !slices.Equal(f.garbage(), []VolumeID{1}) {
		t.Errorf("the id was reused, or the garbage is %v", f.garbage())
	}
}

func TestSharesAreApart(t *testing.T) {
	f := newFixture(t)
	other := addFixture(t, f.store, "other")
	f.write("/f", 10, 1)
	other.write("/f", 20, 1)
	other.check()
	f.want(f.at("/f", func(tx *Tx, at Place) error {
		_, err := tx.Rename(root, at, Place{other.share.Root(), "g"}, nil)
		return err
	}), ErrCrossShare)
	f.view(func(v *View) {
		_, err := v.Inode(other.share.Root())
		f.want(err, ErrStale)
		if on := v.FilesOn(1, 0, 10); len(on) != 1 || len(v.Files(0, 10)) != 2 || v.Usage(1).Bytes != 10 {
			t.Errorf("the share sees %v on the volume, and %+v", on, v.Usage(1))
		}
	})
}
