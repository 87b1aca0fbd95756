package nfs

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

var twoAddresses = []netip.AddrPort{netip.MustParseAddrPort("127.0.1.5:2049"), netip.MustParseAddrPort("127.0.2.5:2049")}

func reachedBy(routes []netip.AddrPort, rdmaPort uint16) tiers.Endpoint {
	return tiers.Endpoint{Addresses: twoAddresses, Routes: routes, RDMAPort: rdmaPort, ReadSize: maxIO, WriteSize: maxIO}
}

func (c client) device(l *nc.Layout) *nc.Device {
	c.t.Helper()
	info := new(nc.Compound)
	device := info.GetDeviceInfo(l.Mirrors[0].Device)
	c.do(info)
	return device
}

func (c client) newFile(name string) file {
	c.t.Helper()
	create := at("ai")
	opened, handle := create.Open(toOpen(name, nfs4.ShareBoth)), create.GetFH()
	c.do(create)
	return file{*handle, *opened}
}

func TestFilesAreSpreadOverTheAddressesThatAnswer(t *testing.T) {
	volume := memvol.New()
	volume.SetEndpoint(reachedBy(twoAddresses, 0))
	f := newFixture(t, setup{volume: volume})
	c, made := f.connect("a"), 0
	used := func() (addresses []netip.AddrPort) {
		for range 40 {
			made++
			addresses = append(addresses, c.device(c.layout(c.newFile(fmt.Sprint(made)), nfs4.IOReadWrite)).Addresses...)
		}
		if len(addresses) != 40 {
			t.Errorf("40 devices have %d addresses", len(addresses))
		}
		slices.SortFunc(addresses, netip.AddrPort.Compare)
		return slices.Compact(addresses)
	}
	if got := used(); !slices.Equal(got, twoAddresses) {
		t.Errorf("layouts name %v", got)
	}

	halved := reachedBy(twoAddresses[1:], 0)
	halved.RouteFailures = 1
	volume.SetEndpoint(halved)
	member := f.server.opts.Volumes.Get(1)
	member.Suspect()
	testenv.Eventually(t, "the failure to be seen", func() bool { return member.Health().RouteFailures == 1 })
	if got := used(); !slices.Equal(got, twoAddresses[1:]) {
		t.Errorf("after a failure, layouts name %v", got)
	}
}

func TestAClientTriesEachRouteInTurn(t *testing.T) {
	volume := memvol.New()
	volume.SetEndpoint(reachedBy(twoAddresses, 20049))
	f := newFixture(t, setup{volume: volume})
	c, tried := f.connect("a"), make(map[nc.DeviceID]bool)
	for i, byRDMA := range []bool{true, true, false, false} {
		o := c.newFile(fmt.Sprint(i))
		l := c.layout(o, nfs4.IOReadWrite)
		d, id := c.device(l), l.Mirrors[0].Device
		if tried[id] || len(d.Addresses) != 1 || byRDMA != slices.Equal(d.RDMA, []netip.AddrPort{netip.AddrPortFrom(d.Addresses[0].Addr(), 20049)}) {
			t.Fatalf("try %d is by %+v", i, d)
		}
		tried[id] = true
		c.do(with(o.at(), func(c *nc.Compound) {
			c.LayoutReturn(l.StateID, nfs4.IOAny, nc.Fault{Device: id, Status: nfs4.ErrNXIO})
		}))
	}
	for owner, wantRDMA := range map[string]int{"Linux NFSv4.2 gpu2": 1, "Linux NFSv4.2 gpu1": 0} {
		c := f.connect(owner)
		if d := c.device(c.layout(c.newFile(owner), nfs4.IOReadWrite)); len(d.RDMA) != wantRDMA {
			t.Errorf("%s is sent to %+v", owner, d)
		}
	}
}

// A write that was sent by the old route could still arrive.
func TestAWriterThatLosesItsRouteIsShutOut(t *testing.T) {
	volume := memvol.New()
	volume.SetEndpoint(reachedBy(twoAddresses, 0))
	c := newFixture(t, setup{volume: volume}).connect("a")
	o := c.newFile("f")
	l := c.layout(o, nfs4.IOReadWrite)
	old := l.Mirrors[0]
	c.do(with(o.at(), func(c *nc.Compound) {
		c.LayoutReturn(l.StateID, nfs4.IOAny, nc.Fault{Device: old.Device, Status: nfs4.ErrNXIO})
	}))
	fresh := c.layout(o, nfs4.IOReadWrite).Mirrors[0]
	_, err := volume.ClientWrite(fresh.Handle, fresh.UID, fresh.GID, []byte("new"), 0, true)
	c.must(err)
	if _, err := volume.ClientWrite(old.Handle, old.UID, old.GID, []byte("old"), 0, true); !errors.Is(err, memvol.ErrAccess) {
		t.Errorf("the late write: %v", err)
	}
}
