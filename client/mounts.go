package client

import (
	"context"
	"errors"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
)

// maxReferrals ends the walk between servers that each say that the other has a share.
const maxReferrals = 4

var errReferralLoop = errors.New("the servers refer to each other for the share, so their configurations differ")

// mounts are a Client's connections to the server that it dialled, and to those that it has been
// referred to since. All have the same root, so a name means the same in each.
type mounts struct {
	opts    Options
	root    string
	volumes dataServers
	// unprivileged is set once a connection has had to do without a reserved port.
	unprivileged atomic.Bool

	first   *nfs4client.Client
	byShare atomic.Pointer[map[string]*nfs4client.Client] // replaced, never changed

	open   context.Context
	cancel context.CancelCauseFunc
	// mu is held to follow a referral.
	mu        sync.Mutex
	byAddress map[string]*nfs4client.Client
}

func dialMounts(ctx context.Context, address, root string, opts Options) (_ *mounts, err error) {
	m := &mounts{opts: opts, root: root, byAddress: make(map[string]*nfs4client.Client)}
	m.volumes = dataServers{connections: opts.Connections, all: make(map[string]*dataServer)}
	m.byShare.Store(&map[string]*nfs4client.Client{})
	if m.first, err = m.reach(ctx, address); err != nil {
		return nil, explainRefusal(err, m.unprivileged.Load())
	}
	m.open, m.cancel = context.WithCancelCause(context.Background())
	return m, nil
}

// reach returns a mount of the root, from a server or from the one that it refers to.
func (m *mounts) reach(ctx context.Context, address string) (*nfs4client.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, m.opts.Timeout)
	defer cancel()
	for range maxReferrals {
		if known := m.byAddress[address]; known != nil {
			return known, nil
		}
		mount, err := nfs4client.Mount(ctx, m.optionsFor(address))
		if referral, ok := errors.AsType[*nfs4client.Referral](err); ok {
			address = referral.Addr
			continue
		}
		if err == nil {
			m.byAddress[address] = mount
		}
		return mount, err
	}
	return nil, errReferralLoop
}

func (m *mounts) optionsFor(address string) nfs4client.Options {
	config := m.opts.forMount(m.root)
	if !m.opts.ThroughServer {
		config.DataServer, config.Bypass = m.volumes.get, true
	}
	config.Dial = func(ctx context.Context) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		nc, err := rpc.Dial(ctx, address)
		if err == nil && nc.LocalAddr().(*net.TCPAddr).Port > rpc.LastReserved {
			m.unprivileged.Store(true)
		}
		return nc, err
	}
	return config
}

// of returns the mount that is thought to have a name.
func (m *mounts) of(name string) *nfs4client.Client {
	if referred := (*m.byShare.Load())[m.first.Share(name)]; referred != nil {
		return referred
	}
	return m.first
}

// on calls do with the mount that has a name. A call that is referred onwards has had no effect.
func (m *mounts) on(name string, do func(*nfs4client.Client, string) error) error {
	for range maxReferrals {
		mount := m.of(name)
		if err := do(mount, name); !errors.Is(err, nfs4.ErrMoved) {
			return err
		}
		if err := m.follow(mount, name); err != nil {
			return err
		}
	}
	return errReferralLoop
}

// follow learns where a name's share is, now that one mount has proved to lack it.
func (m *mounts) follow(from *nfs4client.Client, name string) error {
	err := from.Refer(m.open, name)
	referral, ok := errors.AsType[*nfs4client.Referral](err)
	if !ok {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.open.Err() != nil {
		return nfs4client.ErrUnmounted
	}
	to, err := m.reach(m.open, referral.Addr)
	if err == nil {
		byShare := maps.Clone(*m.byShare.Load())
		byShare[from.Share(name)] = to
		m.byShare.Store(&byShare)
	}
	return err
}

// close takes its leave of each server. Nothing is at stake: one that does not hear of it forgets
// the client by itself.
func (m *mounts) close() {
	const farewell = 2 * time.Second
	m.cancel(nfs4client.ErrUnmounted)
	m.mu.Lock()
	defer m.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	var leaving sync.WaitGroup
	for _, mount := range m.byAddress {
		leaving.Go(func() { _ = mount.Unmount(ctx) })
	}
	leaving.Wait()
	m.volumes.close()
}
