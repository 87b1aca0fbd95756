package nfs

import (
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/xdr"
)

var longAgo = time.Unix(1e9, 5)

func toOpenTimes(name string, access nfs4.Share) nc.OpenArgs {
	args := toOpenXor(name, access)
	args.Want |= nfs4.WantTimes
	return args
}

func returnTimes(o file, at time.Time) *nc.Compound {
	return o.at().Raw(nfs4.OpSetAttr, func(w *xdr.Writer) {
		o.StateID.Write(w)
		delegatedAttrs.Write(w)
		w.Nested(func() {
			nfs4.WriteTime(w, at)
			nfs4.WriteTime(w, at)
		})
	}, func(r *xdr.Reader) { nfs4.ReadBitmap(r) })
}

func TestTimesAreDelegatedOnlyIfAllowed(t *testing.T) {
	h := newFixture(t, setup{}).holder(nc.Callbacks{})
	o, _ := h.create(toOpenTimes("f", nfs4.ShareWrite))
	if o.Delegation != nfs4.DelegateWrite {
		t.Errorf("by default: %+v", o.Opened)
	}
	h.expect(returnTimes(o, longAgo), nfs4.ErrAttrNotSupp)

	f := newFixture(t, setup{times: true})
	h = f.holder(nc.Callbacks{})
	h.expect(with(at("ai"), func(c *nc.Compound) { c.GetAttr(nfs4.AttrTimeDelegModify) }), nfs4.ErrInval)
	for name, access := range map[string]nfs4.Share{"reader": nfs4.ShareRead, "not the owner": nfs4.ShareWrite} {
		h.do(with(at("ai").As(as(5)), func(c *nc.Compound) { c.Open(toOpen(name, nfs4.ShareRead)) }).Close(nfs4.CurrentStateID))
		o, err := h.tryOpen(at("ai"), toOpenTimes(name, access))
		if f.must(err); o.Delegation != nfs4.Delegation(access) {
			t.Errorf("%s: %+v", name, o.Opened)
		}
		h.expect(returnTimes(o, longAgo), nfs4.ErrBadStateID)
		o.StateID = o.DelegationID
		h.expect(returnTimes(o, longAgo), nfs4.ErrInval)
	}
}

func TestReturnedTimesOutlastTheCommitAndTheSeal(t *testing.T) {
	f := newFixture(t, setup{times: true, tick: 200 * time.Millisecond})
	h := f.holder(nc.Callbacks{})
	for name, given := range map[string]time.Time{
		"past": longAgo, "far ahead": time.Now().Add(24 * time.Hour), "fast clock": time.Now().Add(maxSkew - time.Second),
	} {
		o, layout := h.create(toOpenTimes(name, nfs4.ShareWrite))
		h.writeDirectly(layout, "bytes")
		before := time.Now()
		h.do(returnTimes(o, given).DelegReturn(o.DelegationID))
		after := time.Now()
		h.do(with(o.at(), func(c *nc.Compound) {
			c.LayoutCommit(layout.StateID, 5)
			c.LayoutReturn(layout.StateID, nfs4.IOAny)
		}))
		if name != "fast clock" {
			before, after = given, given
		}
		if ino := f.awaitSeal(name); ino.Size != 5 || ino.Mtime.Before(before) || ino.Mtime.After(after) || ino.Ctime.After(time.Now()) {
			t.Errorf("%s: %d bytes, mtime %v, ctime %v", name, ino.Size, ino.Mtime, ino.Ctime)
		}
	}
}

func TestUnchangedTimesChangeNothing(t *testing.T) {
	h := newFixture(t, setup{times: true, tick: time.Hour}).holder(nc.Callbacks{})
	o, _ := h.create(toOpenTimes("f", nfs4.ShareWrite))
	before := h.stat(o)
	if h.do(returnTimes(o, before.Mtime)); h.stat(o).Change != before.Change {
		t.Error("the file has changed")
	}
}

func TestStatAsksForDelegatedTimes(t *testing.T) {
	f := newFixture(t, setup{times: true, tick: time.Hour})
	h, other := f.holder(nc.Callbacks{
		GetAttr: func(nc.Handle) (uint64, int64, nfs4.Status) { return 0, 0, nfs4.OK },
		Times:   func(nc.Handle) (time.Time, time.Time) { return time.Now().Add(time.Minute), longAgo },
	}), f.connect("other")
	o, _ := h.create(toOpenTimes("f", nfs4.ShareWrite))
	if got := other.stat(o); o.Delegation != nfs4.DelegateWriteTimes || !got.Mtime.Equal(longAgo) || got.Atime.After(time.Now()) || len(h.recalls) > 0 {
		t.Errorf("delegation %d, %d recalls, and %+v", o.Delegation, len(h.recalls), got)
	}
}

func TestStatWaitsForTimesThatTheHolderDoesNotTell(t *testing.T) {
	f := newFixture(t, setup{times: true, lease: time.Hour, tick: time.Hour})
	h := f.holder(nc.Callbacks{})
	o, _ := h.create(toOpenTimes("f", nfs4.ShareWrite))
	var got *nc.Attrs
	done := f.connect("other").meanwhile(func() *nc.Compound { return with(o.at(), func(c *nc.Compound) { got = c.GetAttr() }) })
	h.do(returnTimes(o, longAgo).DelegReturn(<-h.recalls))
	if f.must(<-done); !got.Mtime.Equal(longAgo) {
		t.Errorf("mtime %v", got.Mtime)
	}
}
