package tiers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/terracefs/terrace/internal/nfs3"
)

// cleanupTimeout bounds the tidying after a failure, whose context may have ended.
const cleanupTimeout = 5 * time.Second

// export is a volume on an NFSv3 server.
type export struct {
	name   string
	target nfs3.Target
	marker Marker
	// identity stands in for the marker, if the export is an adopted source.
	identity string

	routes   []*route // none unless it has several addresses
	rdmaPort uint16

	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	mounting singleflight.Group
	current  atomic.Pointer[mounted] // the last one, even when it has closed
}

var _ Direct = (*export)(nil)

func openExport(spec Spec, u *url.URL, marker Marker) (Volume, error) {
	e := &export{name: spec.Name, marker: marker, target: nfs3.Target{Host: u.Hostname(), Path: path.Clean("/" + u.Path)}}
	e.identity, e.target.ForReading = spec.Source, spec.Source != ""
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, err
	}
	for key := range query {
		if key != "mountport" && key != "rdmaport" {
			return nil, fmt.Errorf("unknown option %q: the options are mountport and rdmaport", key)
		}
	}
	if e.target.Port, err = parsePort(u.Port()); err != nil {
		return nil, err
	}
	if e.target.MountPort, err = parsePort(query.Get("mountport")); err != nil {
		return nil, err
	}
	if e.rdmaPort, err = parsePort(query.Get("rdmaport")); err != nil {
		return nil, err
	}
	for _, text := range spec.Addresses {
		addr, err := netip.ParseAddr(text)
		if err != nil {
			return nil, fmt.Errorf("addresses: %q is not an IP address", text)
		}
		e.target.Addresses = append(e.target.Addresses, addr)
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.addRoutes()
	return e, nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if text != "" && (err != nil || port == 0) {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return uint16(port), nil
}

// wrap names the volume in an error, and says which of the package's errors it is.
func (e *export) wrap(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrUnreachable):
	case errors.Is(err, nfs3.ErrNotRun), errors.Is(err, nfs3.ErrNoReply), isStale(err):
		err = fmt.Errorf("%w: %w", ErrUnreachable, err)
	case errors.Is(err, nfs3.ErrNoSpace), errors.Is(err, nfs3.ErrQuota):
		err = fmt.Errorf("%w: %w", ErrFull, err)
	case errors.Is(err, nfs3.ErrExist):
		err = fmt.Errorf("%w: %w", fs.ErrExist, err)
	}
	return fmt.Errorf("volume %s: %w", e.name, err)
}

func isStale(err error) bool {
	return errors.Is(err, nfs3.ErrStale) || errors.Is(err, nfs3.ErrBadHandle)
}

// isGone also takes NOENT, which servers whose handles stand for paths give for a stale one.
func isGone(err error) bool { return isStale(err) || errors.Is(err, nfs3.ErrNoEnt) }

// unreachable reports a failure to get as far as an object. It hides the NFS status, which would
// pass for that of the caller's own call.
func unreachable(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: %s (%w)", ErrUnreachable, err.Error(), context.DeadlineExceeded)
	}
	return fmt.Errorf("%w: %s", ErrUnreachable, err.Error())
}

func (e *export) Remove(ctx context.Context, id uint64) error {
	// A repeat is harmless, but the caller may want to know that a REMOVE is still on its way.
	err := e.run(ctx, changing, func(m *mounted) error {
		return e.inDir(ctx, m, shardPath(id), false, func(dir nfs3.Handle) error { return m.Remove(ctx, dir, objectName(id)) })
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return e.wrap(err)
}

func (e *export) List(ctx context.Context) iter.Seq2[uint64, error] {
	return listShards(e.wrap, func(name string) (names []string, err error) {
		err = e.run(ctx, repeatable, func(m *mounted) error {
			return e.inDir(ctx, m, name, false, func(dir nfs3.Handle) (err error) {
				names, err = m.ReadDir(ctx, dir)
				return err
			})
		})
		if errors.Is(err, ErrNotFound) && name == objectsDir {
			return nil, nil
		}
		return names, err
	})
}

func (e *export) Endpoint() Endpoint {
	m := e.current.Load()
	if m == nil {
		return Endpoint{}
	}
	return Endpoint{
		Addresses: m.Addresses, Routes: e.liveRoutes(), RouteFailures: e.routeFailures(), RDMAPort: e.rdmaPort,
		ReadSize: uint32(m.ReadSize), WriteSize: uint32(m.WriteSize),
	}
}

func (e *export) Close() error {
	e.cancel()
	for _, r := range e.routes {
		_ = r.Close()
	}
	if m := e.current.Load(); m != nil {
		m.Close()
	}
	return nil
}
