package sim

import (
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/nfs4client"
)

func TestOpeningWithoutWritingMakesNoVersion(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*cluster, *nfs4client.File){
		"close": func(c *cluster, f *nfs4client.File) { c.must(f.Close(c.ctx)) },
		"crash": func(c *cluster, f *nfs4client.File) {
			c.powerCut()
			c.must(f.Close(c.ctx))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, longLease)
			c.apply("place_on: [gpu1, filer, archive]")
			cl := c.mount("gpu1")
			c.must(cl.WriteFile(c.ctx, "a", sample(5000)))
			c.finish()
			was, looked, copies := c.record("a"), visibleOf(c.stat(cl, "a")), c.copies.Load()

			f := c.open(cl, "a", os.O_RDWR)
			if c.record("a").Intent == nil {
				t.Fatal("the open brought no write layout")
			}
			end(c, f)
			c.finish()
			now := c.record("a")
			if now.Version != was.Version || now.Kept != nil || !reflect.DeepEqual(now.Contents, was.Contents) || c.copies.Load() != copies {
				t.Fatalf("the file went from %+v to %+v, with %d new copies", was, now, c.copies.Load()-copies)
			}
			if looks := visibleOf(c.stat(cl, "a")); looks != looked {
				t.Fatalf("it was %v, and is %v", looked, looks)
			}
			c.holds(cl, "a", sample(5000))
		})
	}
}

func TestReaderOfAnotherCopySeesARewrite(t *testing.T) {
	bothPaths(t, func(t *testing.T, path option) {
		c := startCluster(t, longLease)
		c.apply("place_on: [gpu1, gpu2]")
		writer, reader := c.mount("gpu1", path), c.mount("gpu2")
		c.must(writer.WriteFile(c.ctx, "a", sample(5000)))
		c.awaitCopies("a", "gpu1", "gpu2")
		c.holds(reader, "a", sample(5000))

		f := c.datasynced(writer, "a", sample(300), 100)
		c.holds(reader, "a", patched(sample(5000), sample(300), 100))
		c.must(f.Close(c.ctx))
		c.finish()
	})
}

func TestRemovedFileGoesThoughItsRemoverHasADelegation(t *testing.T) {
	t.Parallel()
	c := startCluster(t, longLease)
	c.must(c.mount("gpu1", noDelegations).WriteFile(c.ctx, "a", sample(5000)))
	c.finish()
	remover := c.mount("gpu2")
	c.holds(remover, "a", sample(5000))
	c.must(remover.Remove(c.ctx, "a"))
	c.finish()
}

func TestTimesThatWereSetWinUnlessAWriteFollows(t *testing.T) {
	set := time.Date(2001, 2, 3, 4, 5, 6, 7, time.UTC)
	bothPaths(t, func(t *testing.T, path option) {
		c := startCluster(t, longLease)
		c.apply("confine_to: nas")
		cl, other := c.mount("gpu1", path), c.mount("gpu2")
		for _, crash := range []bool{false, true} {
			for _, writeFollows := range []bool{false, true} {
				// Another client sets them, so that the LAYOUTCOMMIT comes afterwards.
				f := c.datasynced(cl, "a", sample(5000), 0)
				c.must(other.SetAttr(c.ctx, "a", nfs4client.NewAttrs{Mtime: &set}))
				if writeFollows {
					c.must(f.WriteAt(c.ctx, sample(5000)[:10], 0))
					c.must(f.Datasync(c.ctx))
				}
				if crash {
					c.powerCut()
				}
				c.must(f.Close(c.ctx))
				closed := c.stat(other, "a").Mtime
				c.finish()
				c.awaitCopies("a", "filer")
				if moved := c.stat(other, "a").Mtime; !moved.Equal(closed) || moved.Equal(set) == writeFollows || moved.Before(set) {
					t.Fatalf("crash %t, write follows %t: the mtime is %v after the close and %v after the move", crash, writeFollows, closed, moved)
				}
			}
		}
	})
}

// Sealing comes some time after the close, and make and rsync would take a later mtime for a change.
func TestSealingLeavesTheAttributesAlone(t *testing.T) {
	bothPaths(t, func(t *testing.T, path option) {
		c := startCluster(t, longLease)
		cl := c.mount("gpu1", path)
		f := c.datasynced(cl, "a", sample(5000), 0)
		synced := visibleOf(c.stat(cl, "a"))
		c.must(f.Close(c.ctx))
		c.finish()
		if sealed := visibleOf(c.stat(cl, "a")); sealed != synced {
			t.Fatalf("it was %v, and is %v", synced, sealed)
		}
	})
}

func TestFileOnlyInS3IsReadAndAppendedTo(t *testing.T) {
	bothPaths(t, func(t *testing.T, path option) {
		const size = 5<<20 + 17 // several blocks of read-ahead
		c := startCluster(t, longLease)
		c.apply("confine_to: s3")
		cl, other := c.mount("gpu1", path), c.mount("gpu2")
		c.must(cl.WriteFile(c.ctx, "a", sample(size)))
		c.awaitCopies("a", "archive")
		copies := c.copies.Load()
		if c.holds(cl, "a", sample(size)); c.copies.Load() != copies {
			t.Fatal("reading brought the file back")
		}

		c.must(c.datasynced(cl, "a", sample(300), size).Close(c.ctx))
		c.holds(other, "a", slices.Concat(sample(size), sample(300)))
		c.finish()
		c.awaitCopies("a", "archive")
		c.holds(other, "a", slices.Concat(sample(size), sample(300)))
	})
}
