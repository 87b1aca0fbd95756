package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/terracefs/terrace/internal/nfs3"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
)

// dataServers are the NFSv3 servers that layouts have named.
type dataServers struct {
	connections int

	mu  sync.Mutex
	all map[string]*dataServer // by addresses, since a host's exports can share connections
}

func (d *dataServers) get(device nfs4client.Device) (nfs4client.DataServer, error) {
	if device.Version != 3 {
		return nil, nfs4client.ErrBarred
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	key := fmt.Sprint(device.Addresses, device.ReadSize, device.WriteSize)
	if d.all[key] == nil {
		d.all[key] = &dataServer{device: device, lanes: make([]lane, d.connections)}
	}
	return d.all[key], nil
}

func (d *dataServers) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, server := range d.all {
		for i := range server.lanes {
			server.lanes[i].close()
		}
	}
}

type dataServer struct {
	device nfs4client.Device
	lanes  []lane
	turn   atomic.Uint32
}

// lane is one connection, made when it is needed.
type lane struct {
	mu      sync.Mutex
	session *nfs3.Session
	closed  bool
}

func (l *lane) connect(ctx context.Context, d nfs4client.Device) (_ *nfs3.Session, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, nfs4client.ErrUnmounted
	}
	if l.session == nil || l.session.Closed() {
		l.session, err = nfs3.Connect(ctx, d.Addresses, int(d.ReadSize), int(d.WriteSize))
	}
	return l.session, err
}

func (l *lane) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed = true; l.session != nil {
		l.session.Close()
	}
}

// call runs fn as the mirror's user, and translates its failure for the mds.
func (d *dataServer) call(ctx context.Context, m nfs4client.Mirror, fn func(context.Context, *nfs3.Session, nfs3.Handle) error) error {
	s, err := d.lanes[d.turn.Add(1)%uint32(len(d.lanes))].connect(ctx, d.device)
	if err != nil {
		return err
	}
	err = fn(nfs3.As(ctx, m.UID, m.GID), s, nfs3.Handle(m.Handle))
	if s.RefusesPort(err) {
		return nfs4client.ErrBarred
	}
	if status, ok := errors.AsType[nfs3.Status](err); ok {
		return nfs4.Status(status) // NFSv4 kept the numbers
	}
	return err
}

func (d *dataServer) Read(ctx context.Context, m nfs4client.Mirror, p []byte, offset int64) (n int, err error) {
	err = d.call(ctx, m, func(ctx context.Context, s *nfs3.Session, h nfs3.Handle) (err error) {
		n, err = s.Read(ctx, h, p, offset)
		return err
	})
	return n, err
}

func (d *dataServer) Write(ctx context.Context, m nfs4client.Mirror, p []byte, offset int64, stable bool) (verifier uint64, err error) {
	err = d.call(ctx, m, func(ctx context.Context, s *nfs3.Session, h nfs3.Handle) error {
		for done := 0; done < len(p); {
			got, err := s.Write(ctx, h, p[done:], offset+int64(done), stable)
			if err != nil {
				return err
			}
			if stable && !got.Durable || done > 0 && got.Verifier != verifier {
				return nfs4.ErrIO
			}
			done, verifier = done+got.Count, got.Verifier
		}
		return nil
	})
	return verifier, err
}

func (d *dataServer) Commit(ctx context.Context, m nfs4client.Mirror) (verifier uint64, err error) {
	err = d.call(ctx, m, func(ctx context.Context, s *nfs3.Session, h nfs3.Handle) (err error) {
		_, verifier, err = s.Commit(ctx, h)
		return err
	})
	return verifier, err
}
