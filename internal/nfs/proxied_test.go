package nfs

import (
	"sync/atomic"
	"testing"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
)

func TestChangesByTheServerAreOnRecordFirst(t *testing.T) {
	volume := memvol.New()
	f := newFixture(t, setup{volume: volume})
	proxied := func(name string) (is bool) {
		err := f.server.ns.View(f.shares[0].ID, func(v *namespace.View) error {
			ino, err := v.Resolve(name)
			is = err == nil && ino.Intent != nil && ino.Intent.Proxied
			return err
		})
		if err != nil {
			t.Error(err)
		}
		return is
	}
	var changes atomic.Int32
	volume.SetHook(func(op string, _ uint64) error {
		if op == "write" || op == "truncate" {
			if changes.Add(1); !proxied("f") {
				t.Errorf("a %s reached the object before it was on record", op)
			}
		}
		return nil
	})
	want := func(name string, is bool, after string) {
		t.Helper()
		if proxied(name) != is {
			t.Errorf("after %s, Proxied is not %t", after, is)
		}
	}

	holder := f.connect("holder")
	o := holder.open("f", nfs4.ShareBoth)
	holder.layout(o, nfs4.IOReadWrite)
	want("f", false, "a layout")
	holder.do(with(o.at(), func(c *nc.Compound) { c.SetAttr(o.StateID, nc.NewAttrs{Size: new(int64(10))}) }))
	want("f", false, "a truncation that was answered")
	holder.do(o.at().Allocate(o.StateID, 0, 20))
	want("f", false, "an allocation that was answered")
	holder.write(o, 0, "text")
	want("f", true, "a write")
	holder.open("g", nfs4.ShareBoth)
	want("g", false, "a create by a client that uses layouts")

	plain := f.connect("plain")
	plain.write(plain.open("f", nfs4.ShareBoth), 0, "more")
	plain.open("h", nfs4.ShareBoth)
	want("h", true, "a create by a client that writes through the server")
	if n := changes.Load(); n != 4 {
		t.Errorf("the object saw %d changes, want 4", n)
	}
}
