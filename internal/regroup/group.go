package regroup

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/metastore"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// group is a group's metadata, which no mds serves meanwhile.
type group struct {
	name  string
	lock  io.Closer
	db    *metastore.Offline
	store kv.Store
	ns    *namespace.Namespace
}

func (m *move) open(name string) (*group, error) {
	if g := m.groups[name]; g != nil {
		return g, nil
	}
	c, err := m.Config.ForGroup(name)
	if err != nil {
		return nil, report.BadInput("share %s is in group %s, which the configuration no longer has; put that back in `groups` until its shares have moved", m.share.Name, name)
	}
	g := &group{name: name}
	m.groups[name] = g
	if err := m.load(g, c); errors.Is(err, kv.ErrLocked) {
		return nil, fmt.Errorf("group %s must be stopped for the move: %w", name, err)
	} else if err != nil {
		return nil, fmt.Errorf("group %s: %w", name, err)
	}
	return g, nil
}

func (m *move) load(g *group, c *config.Config) (err error) {
	if g.lock, err = datadir.Lock(c.Data); err != nil {
		return err
	}
	if g.db, err = metastore.OpenOffline(m.ctx, c); err != nil {
		return err
	}
	if g.name == config.MainGroup && g.db.Empty() {
		return errors.New("its database holds no metadata")
	}
	if err := g.reopen(); err != nil {
		return err
	}
	// An unfinished move of another share may have left this group as the only one that is still marked.
	begun, err := readMark(g.ns)
	if begun != nil && begun.Share != m.share.Name {
		return begun
	}
	return err
}

func (g *group) reopen() (err error) {
	if g.store != nil {
		if err := g.store.Close(); err != nil {
			return err
		}
	}
	if g.store, err = g.db.Open(); err == nil {
		g.ns, err = namespace.Open(g.store, time.Now)
	}
	return err
}

func (g *group) has(share namespace.Share) (bool, error) {
	held, err := g.ns.Shares()
	return slices.Contains(held, share), err
}

func (g *group) close() (err error) {
	if g.store != nil {
		err = g.store.Close()
	}
	if g.db != nil {
		err = errors.Join(err, g.db.Close())
	}
	if g.lock != nil {
		err = errors.Join(err, g.lock.Close())
	}
	return err
}

// CheckAlone refuses main's metadata while another group has a share, which a data folder could not get back.
func CheckAlone(db *metastore.Offline) (err error) {
	if db.Empty() {
		return nil
	}
	g := &group{db: db}
	if err = g.reopen(); g.store == nil {
		return err
	}
	defer func() { err = errors.Join(err, g.store.Close()) }()
	if err != nil {
		return err
	}
	all, err := g.ns.Placements()
	for _, p := range all {
		if p.Made && p.Group != config.MainGroup {
			return fmt.Errorf("share %s is in group %s; bring it to main first, with `mds migrate share`", p.Name, p.Group)
		}
	}
	return errors.Join(err, Check(g.ns))
}
