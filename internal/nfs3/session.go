package nfs3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

const (
	nfsProgram, nfsVersion, nfsPort             = 100003, 3, 2049
	mountProgram, mountVersion, procMount       = 100005, 3, 1
	portmapProgram, portmapVersion, procGetPort = 100000, 2, 3
	portmapPort                                 = 111
	protocolTCP                                 = 6

	// keepAlive is well within the six minutes after which knfsd drops an idle connection.
	keepAlive = time.Minute
)

// Target says where an export is.
type Target struct {
	Host string
	// Addresses, if any, are used in place of Host.
	Addresses []netip.Addr
	// Port is 2049 if zero. MountPort is asked of the portmapper if zero.
	Port, MountPort uint16
	Path            string
	// ForReading only changes the advice in an error.
	ForReading bool

	portmapPort uint16 // for tests
}

// Session is a mounted export. Its methods are safe for concurrent use, and their calls overlap.
type Session struct {
	Root Handle
	// Addresses are the server's, beginning with the one in use.
	Addresses []netip.AddrPort
	// ReadSize and WriteSize are the most that one call carries.
	ReadSize, WriteSize int

	// Small calls have a connection of their own, so that they do not queue behind data.
	small, bulk *link
	forReading  bool
}

// Mount connects to the first of a server's addresses that works, and mounts an export.
func Mount(ctx context.Context, t Target) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	addresses, err := t.resolve(ctx)
	if err != nil {
		return nil, err
	}
	var failures []error
	for i, addr := range addresses {
		s := &Session{Addresses: slices.Concat(addresses[i:], addresses[:i]), forReading: t.ForReading}
		err := s.open(ctx, t, addr)
		if err == nil {
			go s.tend()
			return s, nil
		}
		s.Close()
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func (t Target) resolve(ctx context.Context) (addresses []netip.AddrPort, err error) {
	ips := t.Addresses
	if len(ips) == 0 {
		if ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", t.Host); err != nil {
			return nil, err
		}
	}
	for _, ip := range ips {
		addresses = append(addresses, netip.AddrPortFrom(ip.Unmap(), cmp.Or(t.Port, nfsPort)))
	}
	return addresses, nil
}

func (s *Session) open(ctx context.Context, t Target, addr netip.AddrPort) (err error) {
	if s.small, err = dial(ctx, addr); err != nil {
		return err
	}
	if s.bulk, err = dial(ctx, addr); err != nil {
		return err
	}
	port := t.MountPort
	if port == 0 {
		if port, err = findMountd(ctx, netip.AddrPortFrom(addr.Addr(), cmp.Or(t.portmapPort, portmapPort))); err != nil {
			return fmt.Errorf("asking the portmapper for mountd (or give ?mountport=): %w", err)
		}
	}
	if s.Root, err = mount(ctx, netip.AddrPortFrom(addr.Addr(), port), t.Path); err != nil {
		return fmt.Errorf("mounting %s (is it exported to this machine?): %w", t.Path, s.explain(err))
	}
	return s.readSizes(ctx)
}

// findMountd asks the portmapper (RFC 1833, section 3).
func findMountd(ctx context.Context, portmapper netip.AddrPort) (uint16, error) {
	l, err := dial(ctx, portmapper)
	if err != nil {
		return 0, err
	}
	defer l.Close()
	var port uint32
	err = l.send(ctx, rpc.Call{
		Program: portmapProgram, Version: portmapVersion, Procedure: procGetPort,
		Args: func(w *xdr.Writer) {
			for _, word := range [...]uint32{mountProgram, mountVersion, protocolTCP, 0} {
				w.Uint32(word)
			}
		},
		Result: func(r *xdr.Reader) { port = r.Enum(math.MaxUint16) },
	})
	if err == nil && port == 0 {
		err = errors.New("the server does not offer NFSv3 over TCP")
	}
	return uint16(port), err
}

// mount gets an export's root handle (RFC 1813, section 5.2.1).
func mount(ctx context.Context, mountd netip.AddrPort, path string) (root Handle, err error) {
	l, err := dial(ctx, mountd)
	if err != nil {
		return "", err
	}
	defer l.Close()
	err = l.request(ctx, rpc.Call{
		Program: mountProgram, Version: mountVersion, Procedure: procMount,
		Args:   func(w *xdr.Writer) { w.String(path) },
		Result: func(r *xdr.Reader) { root = Handle(r.String(maxHandle)) },
	})
	return root, err
}

func (s *Session) readSizes(ctx context.Context) error {
	return s.call(ctx, s.small, procFSInfo, s.Root, nil, func(r *xdr.Reader) {
		readPostOp(r)
		s.ReadSize = int(min(r.Uint32(), MaxIO))
		r.Fixed(8) // rtpref, rtmult
		s.WriteSize = int(min(r.Uint32(), MaxIO))
		if s.ReadSize == 0 || s.WriteSize == 0 {
			r.Fail(xdr.ErrValue)
		}
	})
}

// tend keeps both connections in use, and ends the session with the first that is lost.
func (s *Session) tend() {
	defer s.Close()
	ticker := time.NewTicker(keepAlive)
	defer ticker.Stop()
	for {
		select {
		case <-s.small.Done():
			return
		case <-s.bulk.Done():
			return
		case <-ticker.C:
		}
		for _, l := range [...]*link{s.small, s.bulk} {
			ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
			_ = l.send(ctx, rpc.Call{Program: nfsProgram, Version: nfsVersion}) // silence closes l
			cancel()
		}
	}
}

// Closed reports whether the session has lost a connection, and so needs replacing.
func (s *Session) Closed() bool { return s.small.Err() != nil || s.bulk.Err() != nil }

// Close drops the connections. Calls in flight fail with ErrNoReply.
func (s *Session) Close() {
	for _, l := range [...]*link{s.small, s.bulk} {
		if l != nil {
			l.Close()
		}
	}
}

// explain adds to a refusal the export options that are likely to be missing.
func (s *Session) explain(err error) error {
	needs := "rw and no_root_squash"
	if s.forReading {
		needs = "no_root_squash"
	}
	switch {
	case !IsRefusal(err):
		return err
	case s.small.Local().Port() > rpc.LastReserved:
		return fmt.Errorf("%w (the export needs %s, and also insecure, "+
			"because this process may not use a reserved port)", err, needs)
	}
	return fmt.Errorf("%w (the export needs %s for this machine)", err, needs)
}
