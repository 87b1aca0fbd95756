package nfs

import (
	"net/netip"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

func (f *fixture) reservedOn(volume namespace.VolumeID) (n int) {
	f.must(f.server.ns.View(f.shares[0].ID, func(v *namespace.View) error {
		for _, object := range v.Reserved(0, 1000) {
			if v.ReservedOn(uint64(object)) == volume {
				n++
			}
		}
		return nil
	}))
	return n
}

func TestVolumeIsAddedAndRemovedUnderAMount(t *testing.T) {
	f := newFixture(t, setup{tick: 10 * time.Millisecond})
	c := f.connect("Linux NFSv4.2 gpu2")
	c.open("before", nfs4.ShareBoth)

	added, address := memvol.New(), netip.MustParseAddrPort("127.0.20.2:2049")
	added.SetEndpoint(tiers.Endpoint{Addresses: []netip.AddrPort{address}, ReadSize: maxIO, WriteSize: maxIO})
	spec := tiers.Spec{Name: "gpu2", Host: "gpu2", Tier: tiers.NVMe}
	f.server.opts.Volumes.Add(2, spec, added, false)
	testenv.Eventually(t, "the new volume to get a pool", func() bool { return len(added.IDs()) > 0 && f.server.volumeChanges.Load() > 0 })

	o := c.open("f", nfs4.ShareBoth)
	l := c.layout(o, nfs4.IOReadWrite)
	m, info := l.Mirrors[0], new(nc.Compound)
	device := info.GetDeviceInfo(m.Device)
	c.do(info)
	_, err := added.ClientWrite(m.Handle, m.UID, m.GID, []byte("direct"), 0, true)
	c.must(err)
	c.do(with(o.at(), func(c *nc.Compound) { c.LayoutReturn(l.StateID, nfs4.IOAny) }).Close(o.StateID))
	if ino := c.awaitSeal("f"); ino.Size != 6 || ino.Writer != 2 || device.Addresses[0] != address {
		t.Errorf("sealed as %+v, on %+v", ino, device)
	}

	f.server.opts.Volumes.Remove(2, spec)
	testenv.Eventually(t, "the pool to be given back", func() bool { return f.reservedOn(2) == 0 })
	_, err = c.tryOpen(at("ai"), toRead("f"))
	c.want(err, nfs4.ErrIO)
	c.write(c.open("after", nfs4.ShareBoth), 0, "elsewhere")
}
