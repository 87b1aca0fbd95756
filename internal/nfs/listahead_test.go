package nfs

import (
	"fmt"
	"maps"
	"testing"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

func TestReadAheadCoversTheNextPageAndNoMore(t *testing.T) {
	f := newFixture(t, setup{})
	share := f.shares[0].ID
	f.must(f.server.ns.Update(share, func(tx *namespace.Tx) (err error) {
		for i := 0; i < 500 && err == nil; i++ {
			_, _, err = tx.Create(namespace.Cred{}, share.Root(), fmt.Sprintf("%03d", i), namespace.NewFile{Type: namespace.Regular})
		}
		return err
	}))
	c, one, two := f.connect("a"), at("ai"), at("ai")
	first := one.ReadDir(0, 4096, nfs4.AttrFileID)
	c.do(one)
	next := nextPage{share.Root(), first.Entries[len(first.Entries)-1].Cookie, len(first.Entries)}
	second := two.ReadDir(next.after, 4096, nfs4.AttrFileID)
	c.do(two)

	listed, read := map[uint64]bool{}, map[uint64]bool{}
	for _, e := range second.Entries {
		listed[e.FileID/aheadStride] = true
	}
	ids := f.server.sample(next)
	for _, id := range ids {
		read[id.Serial()/aheadStride] = true
	}
	if second.EOF || !maps.Equal(listed, read) || len(ids) != len(read) {
		t.Errorf("the page holds the runs %v, and %v were read ahead", listed, ids)
	}
}
