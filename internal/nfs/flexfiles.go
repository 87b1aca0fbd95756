package nfs

import (
	"net/netip"
	"os"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/data"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/xdr"
)

const (
	deviceIDSize = 16
	maxReports   = 256
)

func readDeviceID(r *xdr.Reader) (id deviceID) {
	copy(id[:], r.Fixed(deviceIDSize))
	return id
}

// writeFlexLayout encodes an ff_layout4 (RFC 8435, section 5.1) with one mirror for each copy.
func (c *compound) writeFlexLayout(w *xdr.Writer, copies []namespace.Copy, write bool) {
	w.Uint64(0) // no striping
	w.Uint32(uint32(len(copies)))
	for i, mirror := range copies {
		device := c.deviceFor(mirror)
		w.Uint32(1)
		w.Fixed(device[:])
		w.Uint32(uint32(len(copies) - i)) // efficiency: the highest is read first
		nfs4.AnonymousStateID.Write(w)
		w.Uint32(1)
		w.String(mirror.Handle)
		// Objects have mode 0640, so a reader gets only the group.
		switch {
		case mirror.Adopted():
			mirror.Owner = source.Nobody
			writeID(w, source.Nobody)
		case mirror.Handle == "": // a folder volume: this says from whom to take a descriptor
			writeID(w, uint32(os.Geteuid()))
		case write:
			writeID(w, mirror.Owner)
		default:
			writeID(w, c.opts.Owners.Reader())
		}
		writeID(w, mirror.Owner)
	}
	w.Uint32(0) // no flags: commit layouts, and fall back to the mds if need be
	w.Uint32(0) // statistics at the client's own pace
}

// getDeviceInfo says where a volume is (RFC 8881, section 18.40; RFC 8435, section 4.1).
func (c *compound) getDeviceInfo() error {
	const notifyChange, notifyDelete = 1, 2
	id := readDeviceID(c.r)
	kind, maxCount, notify := c.r.Uint32(), c.r.Uint32(), nfs4.ReadBitmap(c.r)
	route, endpoint, known := c.routeOf(id)
	switch err := c.decoded(); {
	case err != nil:
		return err
	case kind != nfs4.LayoutFlexFiles:
		return nfs4.ErrUnknownLayoutType
	case !known || !c.admitted():
		return nfs4.ErrNoEnt
	}
	start := c.w.Len()
	c.w.Uint32(nfs4.LayoutFlexFiles)
	c.w.Nested(func() { writeDevice(c.w, route, endpoint) })
	if size := uint32(c.w.Len() - start); maxCount != 0 && size > maxCount {
		return &detailedError{nfs4.ErrTooSmall, func(w *xdr.Writer) { w.Uint32(size) }}
	}
	// Without both, Linux reconnects for every file. None is ever due: a changed device has a new id.
	notify.And(nfs4.NewBitmap(notifyChange, notifyDelete)).Write(c.w)
	return nil
}

func writeDevice(w *xdr.Writer, r route, endpoint tiers.Endpoint) {
	if r.rdmaPort == 0 {
		w.Uint32(uint32(len(r.addresses)))
	} else { // a client that cannot connect by RDMA goes on to TCP
		w.Uint32(uint32(2 * len(r.addresses)))
		for _, a := range r.addresses {
			writeNetAddr(w, "rdma", netip.AddrPortFrom(a.Addr(), r.rdmaPort))
		}
	}
	for _, a := range r.addresses {
		writeNetAddr(w, "tcp", a)
	}
	w.Uint32(1) // one version: NFSv3.0, loosely coupled
	w.Uint32(3)
	w.Uint32(0)
	w.Uint32(endpoint.ReadSize)
	w.Uint32(endpoint.WriteSize)
	w.Bool(false)
}

// writeNetAddr encodes a universal address (RFC 5665).
func writeNetAddr(w *xdr.Writer, netID string, a netip.AddrPort) {
	if !a.Addr().Unmap().Is4() {
		netID += "6"
	}
	w.String(netID)
	w.String(universal(a))
}

// deviceError is a failure that a client has met on a device.
type deviceError struct {
	device deviceID
	status nfs4.Status
}

// readReturnErrors decodes the errors in an ff_layoutreturn4 (RFC 8435, section 9.3), as far as it
// is well formed. A layout is taken back whatever its report looks like.
func readReturnErrors(r *xdr.Reader) (all []deviceError) {
	for range r.Count(maxReports) {
		r.Fixed(32) // the range and the stateid
		all = append(all, readDeviceErrors(r)...)
	}
	return all
}

func readDeviceErrors(r *xdr.Reader) (all []deviceError) {
	for range r.Count(maxReports) {
		e := deviceError{readDeviceID(r), nfs4.Status(r.Uint32())}
		if r.Uint32(); r.Err() == nil {
			all = append(all, e)
		}
	}
	return all
}

// report takes in the errors that the client has met with a file's layout, and whether it has returned that.
func (c *compound) report(id namespace.ID, all []deviceError, returned bool) {
	var faults []data.Fault
	for _, e := range all {
		if _, _, known := c.routeOf(e.device); known && e.status == nfs4.ErrNXIO {
			c.shunned.add(c.client.ID, e.device)
		}
		faults = append(faults, data.Fault{
			Volume: e.device.volume(), Full: e.status == nfs4.ErrNoSpc || e.status == nfs4.ErrDQuot, Unreachable: e.status == nfs4.ErrNXIO,
		})
	}
	c.data.Report(c.client, id, faults, returned)
}
