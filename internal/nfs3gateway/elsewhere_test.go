package nfs3gateway

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/nfs"
	"github.com/terracefs/terrace/internal/nfs4"
)

func TestAShareOfAnotherGroup(t *testing.T) {
	f := newFixture(t, time.Hour, nfs.Share{Name: "team"})
	root, err := f.as(0).mount("/team")
	f.must(err)
	f.stop()
	f.shares[0].Elsewhere = netip.MustParseAddrPort("192.0.2.1:2049")
	f.start()

	if _, err := f.as(0).mount("/team/below"); !errors.Is(err, nfs4.ErrNoEnt) {
		t.Errorf("MNT: %v", err)
	}
	if err := f.as(0).do(procGetAttr, nil, root); !errors.Is(err, nfs4.ErrStale) {
		t.Errorf("a handle from before it went: %v", err)
	}
	if f.stop(); !strings.Contains(f.log.String(), "share=team address=192.0.2.1") {
		t.Errorf("the log does not say where it is:\n%s", &f.log)
	}
}
