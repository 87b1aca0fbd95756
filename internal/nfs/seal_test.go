package nfs

import (
	"sync/atomic"
	"testing"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// plainVolume hides that layouts could name a volume.
type plainVolume struct{ tiers.Writable }

func TestSealSyncsOnlyWhatIsNotYetDurable(t *testing.T) {
	for name, test := range map[string]struct {
		second uint32
		syncs  int32
	}{"stable": {nfs4.FileSync, 0}, "unstable": {nfs4.Unstable, 1}} {
		t.Run(name, func(t *testing.T) {
			volume := memvol.New()
			var syncs atomic.Int32
			volume.SetHook(func(op string, _ uint64) error {
				if op == "sync" {
					syncs.Add(1)
				}
				return nil
			})
			f := newFixture(t, setup{volume: plainVolume{volume}})
			c := f.connect("a")
			o := c.open("f", nfs4.ShareBoth)
			writing := o.at()
			writing.Write(o.StateID, 0, nfs4.FileSync, []byte("a"))
			writing.Write(o.StateID, 1, test.second, []byte("b"))
			writing.Write(o.StateID, 2, nfs4.FileSync, []byte("c"))
			c.do(writing.Close(o.StateID))
			at, err := f.server.parseHandle([]byte(o.Handle))
			f.must(err)
			testenv.Eventually(t, "the seal", func() bool {
				ino, err := f.server.ns.Inode(at.id)
				return err == nil && ino.Intent == nil
			})
			if n := syncs.Load(); n != test.syncs {
				t.Errorf("the seal took %d syncs, want %d", n, test.syncs)
			}
			volume.Crash()
			c.wantText(c.open("f", nfs4.ShareRead), "abc")
		})
	}
}
