package tiers

import (
	"context"
	"errors"

	"github.com/terracefs/terrace/internal/nfs3"
)

var errSquashed = errors.New("the server does not treat this machine as root (the export needs no_root_squash)")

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
