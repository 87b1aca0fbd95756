package nfs4client

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// maxLayout is what Linux allows a layout or a device's description.
const maxLayout = 4096

// DeviceID names a data server.
type DeviceID [16]byte

// Mirror is one copy of a file, and the identity with which to use it.
type Mirror struct {
	Device     DeviceID
	Efficiency uint32
	Handle     string
	UID, GID   uint32
}

// Layout is a Flex Files layout for a whole file, without striping (RFC 8435, section 5.1).
type Layout struct {
	ReturnOnClose bool
	StateID       nfs4.StateID
	Mode          nfs4.IOMode
	Mirrors       []Mirror
	Flags         uint32
}

func wholeFile(w *xdr.Writer) {
	w.Uint64(0)
	w.Uint64(nfs4.ToEnd)
}

// expect fails the Reader on a value that the protocol allows and this client cannot use.
func expect(r *xdr.Reader, ok bool) {
	if !ok {
		r.Fail(xdr.ErrValue)
	}
}

// nested decodes an opaque whose contents are themselves XDR.
func nested(outer *xdr.Reader, read func(*xdr.Reader)) {
	r := xdr.NewReader(outer.Opaque(rpc.MaxRecord))
	read(r)
	expect(outer, r.Err() == nil && r.Len() == 0)
}

// LayoutGet asks for a layout on the whole file.
func (c *Compound) LayoutGet(sid nfs4.StateID, mode nfs4.IOMode) *Layout {
	return typed(c, nfs4.OpLayoutGet, func(w *xdr.Writer) {
		words(w, 0, nfs4.LayoutFlexFiles, uint32(mode))
		wholeFile(w)
		w.Uint64(1)
		sid.Write(w)
		w.Uint32(maxLayout)
	}, readLayout)
}

func readLayout(r *xdr.Reader) Layout {
	l := Layout{ReturnOnClose: r.Bool(), StateID: nfs4.ReadStateID(r)}
	expect(r, r.Uint32() == 1 && r.Uint64() == 0 && r.Uint64() == nfs4.ToEnd)
	l.Mode = nfs4.IOMode(r.Uint32())
	expect(r, r.Uint32() == nfs4.LayoutFlexFiles)
	nested(r, func(r *xdr.Reader) {
		r.Uint64() // the stripe unit
		l.Mirrors, l.Flags = readList(r, readMirror), r.Uint32()
		r.Uint32() // how often to send statistics
		expect(r, len(l.Mirrors) > 0)
	})
	return l
}

func readMirror(r *xdr.Reader) (m Mirror) {
	expect(r, r.Uint32() == 1)
	copy(m.Device[:], r.Fixed(len(m.Device)))
	m.Efficiency = r.Uint32()
	nfs4.ReadStateID(r)
	expect(r, r.Uint32() == 1)
	m.Handle, m.UID, m.GID = string(readHandle(r)), readID(r), readID(r)
	return m
}

// Device is where a data server is (RFC 8435, section 4.1).
type Device struct {
	Addresses, RDMA     []netip.AddrPort
	Version, Minor      uint32
	ReadSize, WriteSize uint32
	Notifications       nfs4.Bitmap
}

// GetDeviceInfo describes a data server. Like Linux, it asks to hear of changes and deletions.
func (c *Compound) GetDeviceInfo(id DeviceID) *Device {
	return typed(c, nfs4.OpGetDeviceInfo, func(w *xdr.Writer) {
		w.Fixed(id[:])
		words(w, nfs4.LayoutFlexFiles, maxLayout)
		nfs4.NewBitmap(1, 2).Write(w)
	}, func(r *xdr.Reader) (d Device) {
		expect(r, r.Uint32() == nfs4.LayoutFlexFiles)
		nested(r, func(r *xdr.Reader) {
			for range r.Count(maxLayout) {
				if netID, a := readString(r), readNetAddr(r); strings.HasPrefix(netID, "rdma") {
					d.RDMA = append(d.RDMA, a)
				} else {
					d.Addresses = append(d.Addresses, a)
				}
			}
			expect(r, r.Uint32() == 1)
			d.Version, d.Minor, d.ReadSize, d.WriteSize = r.Uint32(), r.Uint32(), r.Uint32(), r.Uint32()
			r.Bool() // tightly coupled
		})
		d.Notifications = nfs4.ReadBitmap(r)
		return d
	})
}

func readNetAddr(r *xdr.Reader) netip.AddrPort {
	a, ok := parseUniversal(readString(r))
	expect(r, ok)
	return a
}

// parseUniversal reads a universal address (RFC 5665), which ends in the two bytes of its port.
func parseUniversal(text string) (a netip.AddrPort, ok bool) {
	var port uint64
	for _, shift := range [...]int{0, 8} {
		dot := strings.LastIndexByte(text, '.')
		part, err := strconv.ParseUint(text[dot+1:], 10, 8)
		if err != nil {
			return a, false
		}
		text, port = text[:max(dot, 0)], port|part<<shift
	}
	addr, err := netip.ParseAddr(text)
	return netip.AddrPortFrom(addr, uint16(port)), err == nil
}

// LayoutCommit says that bytes up to end were written by layout. It yields the new size, or -1.
func (c *Compound) LayoutCommit(sid nfs4.StateID, end int64) *int64 {
	return typed(c, nfs4.OpLayoutCommit, func(w *xdr.Writer) {
		wholeFile(w)
		w.Bool(false) // no reclaim
		sid.Write(w)
		if w.Bool(end > 0); end > 0 {
			w.Uint64(uint64(end - 1))
		}
		words(w, 0, nfs4.LayoutFlexFiles, 0) // no mtime, and an empty body
	}, func(r *xdr.Reader) int64 {
		if !r.Bool() {
			return -1
		}
		return int64(r.Uint64())
	})
}

// Fault is an error that was met on a data server.
type Fault struct {
	Device DeviceID
	Status nfs4.Status
	Op     nfs4.Op
}

func writeFaults(w *xdr.Writer, sid nfs4.StateID, faults []Fault) {
	wholeFile(w)
	sid.Write(w)
	w.Uint32(uint32(len(faults)))
	for _, f := range faults {
		w.Fixed(f.Device[:])
		words(w, uint32(f.Status), uint32(f.Op))
	}
}

// LayoutReturn gives back the file's layouts of a mode. It yields the stateid of what remains, or
// the zero one.
func (c *Compound) LayoutReturn(sid nfs4.StateID, mode nfs4.IOMode, faults ...Fault) *nfs4.StateID {
	return c.layoutReturn(sid, mode, faults, nil)
}

func (c *Compound) layoutReturn(sid nfs4.StateID, mode nfs4.IOMode, faults []Fault, used []usage) *nfs4.StateID {
	return typed(c, nfs4.OpLayoutReturn, func(w *xdr.Writer) {
		words(w, 0, nfs4.LayoutFlexFiles, uint32(mode), nfs4.LayoutsOfFile)
		wholeFile(w)
		sid.Write(w)
		w.Nested(func() {
			if w.Bool(len(faults) > 0); len(faults) > 0 {
				writeFaults(w, sid, faults)
			}
			writeUsage(w, sid, used)
		})
	}, func(r *xdr.Reader) (remaining nfs4.StateID) {
		if r.Bool() {
			remaining = nfs4.ReadStateID(r)
		}
		return remaining
	})
}

// LayoutError reports faults on a layout that is kept.
func (c *Compound) LayoutError(sid nfs4.StateID, faults ...Fault) *Compound {
	return c.Raw(nfs4.OpLayoutError, func(w *xdr.Writer) { writeFaults(w, sid, faults) }, nil)
}

// LayoutStats reports the bytes that were read and written on a data server, as one call each.
func (c *Compound) LayoutStats(sid nfs4.StateID, device DeviceID, read, written uint64) *Compound {
	return c.Raw(nfs4.OpLayoutStats, func(w *xdr.Writer) {
		usage{device, read, written}.write(w, sid)
		words(w, nfs4.LayoutFlexFiles, 0)
	}, nil)
}
