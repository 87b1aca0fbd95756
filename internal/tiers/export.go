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
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/terracefs/terrace/internal/nfs3"
)

// cleanupTimeout bounds the tidying after a failure, whose context may have ended.
const cleanupTimeout = 5 * time.Second

var errSquashed = errors.New("the server does not treat this machine as root (the export needs no_root_squash)")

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

// mounted is a session on which the marker has been seen. A lost connection ends it, so whatever
// answers at the address afterwards must show the marker again.
type mounted struct {
	*nfs3.Session
	dirs     sync.Map      // the handles of folders, by path
	verifier atomic.Uint64 // from the last WRITE; zero before the first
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

// connect returns a live session. All callers share one attempt, which outlives the impatient.
func (e *export) connect(ctx context.Context) (*mounted, error) {
	if m := e.current.Load(); m != nil && !m.Closed() {
		return m, nil
	}
	select {
	case r := <-e.mounting.DoChan("", func() (any, error) { return nil, e.remount() }):
		return e.current.Load(), r.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, context.Cause(ctx))
	}
}

func (e *export) remount() error {
	if e.ctx.Err() != nil {
		return errClosed
	}
	if m := e.current.Load(); m != nil && !m.Closed() {
		return nil
	}
	session, err := nfs3.Mount(e.ctx, e.mountTarget())
	if err != nil {
		return unreachable(err)
	}
	m := &mounted{Session: session}
	if err := e.checkMarker(e.ctx, m); err != nil {
		m.Close()
		if errors.Is(err, ErrWrongVolume) {
			return err
		}
		return unreachable(err)
	}
	e.current.Store(m)
	if e.ctx.Err() != nil { // Close may have missed it
		m.Close()
	}
	return nil
}

// checkMarker ends a session that no longer leads to the volume, so that the export is mounted afresh.
func (e *export) checkMarker(ctx context.Context, m *mounted) error {
	if e.identity != "" {
		return e.checkRoot(ctx, m)
	}
	text, n := make([]byte, maxMarkerSize), 0
	h, err := m.Lookup(ctx, m.Root, markerName)
	if err == nil {
		n, err = m.ReadSmall(ctx, h, text, 0)
	}
	switch {
	case err == nil:
		err = e.marker.check(text[:n])
	case errors.Is(err, nfs3.ErrNoEnt):
		err = errNoMarker
	}
	if errors.Is(err, ErrWrongVolume) || isStale(err) {
		m.Close()
	}
	return err
}

// effect says what becomes of a call that was sent and not answered.
type effect bool

const (
	repeatable effect = false // it is tried once more, on a fresh connection
	changing   effect = true  // it is reported as in doubt
)

// run calls fn on a live session, and once more if that session was lost and it is safe to.
func (e *export) run(ctx context.Context, kind effect, fn func(*mounted) error) error {
	for retried := false; ; retried = true {
		m, err := e.connect(ctx)
		if err != nil {
			return err
		}
		err = fn(m)
		unanswered := errors.Is(err, nfs3.ErrNoReply)
		if unanswered && kind == changing {
			return fmt.Errorf("%w: %w: %w", ErrUnreachable, ErrInDoubt, err)
		}
		lost := unanswered || errors.Is(err, nfs3.ErrNotRun) || isStale(err)
		if !lost || retried || !m.Closed() || ctx.Err() != nil {
			return err
		}
	}
}

func (e *export) Probe(ctx context.Context) (space Space, err error) {
	e.probeRoutes()
	err = e.run(ctx, repeatable, func(m *mounted) (err error) {
		if err = e.checkMarker(ctx, m); err == nil {
			space.Total, space.Free, err = m.Space(ctx)
		}
		return err
	})
	return space, e.wrap(err)
}

func (e *export) Claim(ctx context.Context) (Space, error) {
	if space, err := e.Probe(ctx); !errors.Is(err, errNoMarker) {
		return space, err
	}
	session, err := nfs3.Mount(ctx, e.target)
	if err != nil {
		return Space{}, e.wrap(unreachable(err))
	}
	defer session.Close()
	if err := e.writeMarker(ctx, session); err != nil && !errors.Is(err, nfs3.ErrExist) {
		return Space{}, e.wrap(err)
	}
	return e.Probe(ctx)
}

func (e *export) writeMarker(ctx context.Context, s *nfs3.Session) error {
	if _, err := s.Lookup(ctx, s.Root, objectsDir); err == nil {
		return errNotEmpty
	} else if !errors.Is(err, nfs3.ErrNoEnt) {
		return err
	}
	temp := tempMarkerName()
	h, err := e.createMarker(ctx, s, temp)
	if err != nil {
		return err
	}
	defer discard(ctx, s, temp)
	err = s.Link(ctx, h, s.Root, markerName) // unlike a rename, it replaces nothing
	if status, ok := errors.AsType[nfs3.Status](err); ok && status != nfs3.ErrExist {
		// Without links, a crash can leave an empty marker, which is refused like any wrong one.
		_, err = e.createMarker(ctx, s, markerName)
	}
	return err
}

func (e *export) createMarker(ctx context.Context, s *nfs3.Session, name string) (nfs3.Handle, error) {
	h, attr, err := s.Create(ctx, s.Root, name, nfs3.Change{Mode: new(uint32(markerMode))})
	if err != nil {
		return "", err
	}
	if attr.UID != 0 {
		err = errSquashed
	}
	for text, done := e.marker.encode(), 0; done < len(text) && err == nil; {
		var w nfs3.Written
		w, err = s.Write(ctx, h, text[done:], int64(done), true)
		done += w.Count
	}
	if err == nil {
		_, _, err = s.Commit(ctx, h)
	}
	if err != nil {
		discard(ctx, s, name)
	}
	return h, err
}

func discard(ctx context.Context, s *nfs3.Session, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = s.Remove(ctx, s.Root, name)
}

// dir returns the handle of a folder below the root, which it makes if asked to.
func (m *mounted) dir(ctx context.Context, name string, create bool) (nfs3.Handle, error) {
	if name == "." {
		return m.Root, nil
	}
	if h, ok := m.dirs.Load(name); ok {
		return h.(nfs3.Handle), nil
	}
	parent, err := m.dir(ctx, path.Dir(name), create)
	if err != nil {
		return "", err
	}
	h, err := m.Lookup(ctx, parent, path.Base(name))
	if create && errors.Is(err, nfs3.ErrNoEnt) {
		if h, err = m.Mkdir(ctx, parent, path.Base(name), dirMode); errors.Is(err, nfs3.ErrExist) {
			h, err = m.Lookup(ctx, parent, path.Base(name))
		}
	}
	if err == nil {
		m.dirs.Store(name, h)
	}
	return h, err
}

// inDir runs fn on a folder. If something is missing, it makes sure that the volume is still
// there before it says so with ErrNotFound.
func (e *export) inDir(ctx context.Context, m *mounted, name string, create bool, fn func(nfs3.Handle) error) error {
	for retried := false; ; retried = true {
		h, err := m.dir(ctx, name, create)
		if err == nil {
			err = fn(h)
		}
		if !isGone(err) && !errors.Is(err, nfs3.ErrNotDir) {
			return err
		}
		if err := e.checkMarker(ctx, m); errors.Is(err, nfs3.ErrNoReply) {
			return unreachable(err)
		} else if err != nil {
			return err
		}
		switch {
		case errors.Is(err, nfs3.ErrNoEnt) && !create:
			return ErrNotFound
		case retried:
			return err
		}
		m.dirs.Clear()
	}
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
