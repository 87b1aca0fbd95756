package nfs

import (
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
)

// Linux adopts any size that it is told while it has no dirty pages, and appends there.
func TestWriterIsNeverToldOfAShorterFile(t *testing.T) {
	c := newFixture(t, setup{tick: time.Hour}).connect("writer")
	o := c.open("f", nfs4.ShareBoth)
	layout := c.layout(o, nfs4.IOReadWrite)
	text := ""
	for _, call := range []struct {
		name     string
		compound *nc.Compound
		tells    bool
	}{
		{"PUTFH", o.at(), true},
		{"LOOKUP", at("ai", "f"), true},
		{"OPEN", with(at("ai"), func(c *nc.Compound) { c.Open(toOpen("f", nfs4.ShareRead)) }), true},
		{"SETATTR", with(o.at(), func(c *nc.Compound) { c.SetAttr(nfs4.AnonymousStateID, nc.NewAttrs{Mode: new(uint32(0o600))}) }), true},
		{"SETXATTR", with(o.at(), func(c *nc.Compound) { c.SetXattr(0, "name", "value") }), false},
		{"LAYOUTCOMMIT", with(o.at(), func(c *nc.Compound) { c.LayoutCommit(layout.StateID, 1) }), false},
		{"LAYOUTRETURN", with(o.at(), func(c *nc.Compound) { c.LayoutReturn(layout.StateID, nfs4.IOAny) }), true},
	} {
		text += "more"
		c.writeDirectly(layout, text)
		listing := at("ai")
		page := listing.ReadDir(0, 4096, nfs4.AttrSize)
		if c.do(listing); page.Entries[0].Attrs.Have.Has(nfs4.AttrSize) {
			t.Errorf("before %s, a listing tells of %d bytes", call.name, page.Entries[0].Attrs.Size)
		}
		got := call.compound.GetAttr(nfs4.AttrChange, nfs4.AttrSize)
		c.do(call.compound)
		if !got.Have.Has(nfs4.AttrChange) || got.Have.Has(nfs4.AttrSize) != call.tells || call.tells && got.Size != int64(len(text)) {
			t.Errorf("after %s, a file of %d bytes is %+v", call.name, len(text), got)
		}
	}
}

func TestChangeAttributePromisesNoOrder(t *testing.T) {
	ask := at("ai")
	got := ask.GetAttr(nfs4.AttrChangeAttrType)
	if newFixture(t, setup{}).connect("a").do(ask); got.Numbers[nfs4.AttrChangeAttrType] != 4 {
		t.Errorf("change_attr_type is %v, want NFS4_CHANGE_TYPE_IS_UNDEFINED", got.Numbers)
	}
}
