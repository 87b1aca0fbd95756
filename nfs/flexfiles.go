package nfs

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
	"github.com/terracefs/terrace/namespace"
	"github.com/terracefs/terrace/nfs/internal/data"
	"github.com/terracefs/terrace/tiers"
)

const (
	deviceIDSize = 16
	maxReports   = 256
)

// deviceID names a volume at its present addresses, since clients cache what an id stands for.
func (s *Server) deviceID(volume namespace.VolumeID, at tiers.Endpoint) (id [deviceIDSize]byte) {
	var addresses []byte
	for _, a := range at.Addresses {
		addresses = a.AppendTo(addresses)
	}
	binary.BigEndian.PutUint32(id[:], uint32(volume))
	binary.BigEndian.PutUint32(id[4:], s.cluster)
	binary.BigEndian.PutUint64(id[8:], xxh3.Hash(addresses))
	return id
}

func readDeviceID(r *xdr.Reader) (id [deviceIDSize]byte, volume namespace.VolumeID) {
	copy(id[:], r.Fixed(deviceIDSize))
	return id, namespace.VolumeID(binary.BigEndian.Uint32(id[:]))
}

// writeFlexLayout encodes an ff_layout4 (RFC 8435, section 5.1) with one mirror for each copy.
func (s *Server) writeFlexLayout(w *xdr.Writer, copies []namespace.Copy, write bool) {
	w.Uint64(0) // no striping
	w.Uint32(uint32(len(copies)))
	for i, c := range copies {
		endpoint, _ := s.data.Endpoint(c.Volume)
		device := s.deviceID(c.Volume, endpoint)
		w.Uint32(1)
		w.Fixed(device[:])
		w.Uint32(uint32(len(copies) - i)) // efficiency: the highest is read first
		nfs4.AnonymousStateID.Write(w)
		w.Uint32(1)
		w.String(c.Handle)
		// Objects have mode 0640, so a reader gets only the group.
		switch {
		case c.Handle == "": // a folder volume: this says from whom to take a descriptor
			writeID(w, uint32(os.Geteuid()))
		case write:
			writeID(w, c.Owner)
		default:
			writeID(w, s.opts.Owners.Reader())
		}
		writeID(w, c.Owner)
	}
	w.Uint32(0) // no flags: commit layouts, and fall back to the mds if need be
	w.Uint32(0) // statistics at the client's own pace
}

// getDeviceInfo says where a volume is (RFC 8881, section 18.40; RFC 8435, section 4.1).
func (c *compound) getDeviceInfo() error {
	const notifyChange, notifyDelete = 1, 2
	id, volume := readDeviceID(c.r)
	kind, maxCount, notify := c.r.Uint32(), c.r.Uint32(), nfs4.ReadBitmap(c.r)
	endpoint, known := c.data.Endpoint(volume)
	switch err := c.decoded(); {
	case err != nil:
		return err
	case kind != nfs4.LayoutFlexFiles:
		return nfs4.ErrUnknownLayoutType
	case !known || id != c.deviceID(volume, endpoint) || !c.admitted():
		return nfs4.ErrNoEnt
	}
	start := c.w.Len()
	c.w.Uint32(nfs4.LayoutFlexFiles)
	c.w.Nested(func() { writeDevice(c.w, endpoint) })
	if size := uint32(c.w.Len() - start); maxCount != 0 && size > maxCount {
		return &detailedError{nfs4.ErrTooSmall, func(w *xdr.Writer) { w.Uint32(size) }}
	}
	// Without both, Linux reconnects for every file. None is ever due: a changed device has a new id.
	notify.And(nfs4.NewBitmap(notifyChange, notifyDelete)).Write(c.w)
	return nil
}

func writeDevice(w *xdr.Writer, endpoint tiers.Endpoint) {
	w.Uint32(uint32(len(endpoint.Addresses)))
	for _, a := range endpoint.Addresses {
		writeNetAddr(w, a)
	}
	w.Uint32(1) // one version: NFSv3.0, loosely coupled
	w.Uint32(3)
	w.Uint32(0)
	w.Uint32(endpoint.ReadSize)
	w.Uint32(endpoint.WriteSize)
	w.Bool(false)
}

// writeNetAddr encodes a universal address (RFC 5665).
func writeNetAddr(w *xdr.Writer, a netip.AddrPort) {
	ip := a.Addr().Unmap().WithZone("")
	if ip.Is4() {
		w.String("tcp")
	} else {
		w.String("tcp6")
	}
	w.String(fmt.Sprintf("%s.%d.%d", ip, a.Port()>>8, a.Port()&0xff))
}

// readReturnFaults decodes the errors in an ff_layoutreturn4 (RFC 8435, section 9.3), as far as it
// is well formed. A layout is taken back whatever its report looks like.
func readReturnFaults(r *xdr.Reader) (faults []data.Fault) {
	for range r.Count(maxReports) {
		r.Fixed(32) // the range and the stateid
		faults = append(faults, readDeviceErrors(r)...)
	}
	return faults
}

func readDeviceErrors(r *xdr.Reader) (faults []data.Fault) {
	for range r.Count(maxReports) {
		_, volume := readDeviceID(r)
		status, _ := nfs4.Status(r.Uint32()), r.Uint32()
		if r.Err() == nil {
			faults = append(faults, data.Fault{Volume: volume, Full: status == nfs4.ErrNoSpc || status == nfs4.ErrDQuot})
		}
	}
	return faults
}
