// Package regroup moves a share's metadata from one group to another, while they and main are stopped.
//
// The copy is made and verified first, and counts for nothing. Each of the groups is then marked, and does not
// start until the command has run to its end. So at most one copy can ever be served.
package regroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/report"
)

// Options configures Run.
type Options struct {
	// Config gives the share the group that it is to be in.
	Config *config.Config
	Share  string
	// Failpoint is for tests. It runs before each step, and its error ends the move.
	Failpoint func() error
}

// Moved describes a move. From and To are the same if there was nothing to do.
type Moved struct {
	Share string `json:"share"`
	From  string `json:"from"`
	To    string `json:"to"`
	// Records were copied and verified. There are none if an earlier run had done that.
	Records int64 `json:"records"`
}

// move is one run.
type move struct {
	Options
	Moved
	ctx            context.Context
	share          namespace.Share
	groups         map[string]*group
	main, from, to *group
}

// Run moves a share to the group that the configuration gives it. If it is interrupted, it can be run again.
func Run(ctx context.Context, opts Options) (_ Moved, err error) {
	shares := opts.Config.AllShares()
	i := slices.IndexFunc(shares, func(s config.Share) bool { return s.Name == opts.Share })
	switch {
	case i < 0:
		return Moved{}, report.BadInput("the configuration has no share called %q", opts.Share)
	case opts.Config.Store == "":
		return Moved{}, report.BadInput("the configuration has no `groups` to move a share between; they need the metadata in PostgreSQL")
	}
	m := &move{Options: opts, ctx: ctx, groups: make(map[string]*group)}
	m.share.Name, m.Moved = opts.Share, Moved{Share: opts.Share, To: cmp.Or(shares[i].Group, config.MainGroup)}
	defer func() {
		for _, g := range m.groups {
			err = errors.Join(err, g.close())
		}
	}()
	steps, err := m.plan()
	for _, step := range steps {
		if err == nil && opts.Failpoint != nil {
			err = opts.Failpoint()
		}
		if err == nil {
			err = step()
		}
	}
	return m.Moved, err
}

// plan finds out where the share is, and returns the steps that are left.
func (m *move) plan() (steps []func() error, err error) {
	if m.main, err = m.open(config.MainGroup); err != nil {
		return nil, err
	}
	if m.to, err = m.open(m.To); err != nil {
		return nil, err
	}
	resumed, err := m.findSource()
	if err != nil || m.From == m.To {
		return nil, err
	}
	if m.from, err = m.open(m.From); err != nil {
		return nil, err
	}
	here, errHere := m.from.has(m.share)
	there, errThere := m.to.has(m.share)
	switch err := cmp.Or(errHere, errThere); {
	case err != nil:
		return nil, err
	case here && there:
		return nil, fmt.Errorf("both %s and %s have share %s, so one of them was restored to before a move; restore that one again, with the share given to the other",
			m.From, m.To, m.share.Name)
	case !here && !there && !resumed:
		return nil, fmt.Errorf("neither %s nor %s has share %s; check `store`, or start %[1]s with the share first", m.From, m.To, m.share.Name)
	case !there:
		steps = append(steps, m.catchUp, m.checkVolumes, m.copy, m.verify, m.taint)
	}
	return append(steps, m.switchOver()...), nil
}

// findSource fills in From and the share's id, and reports whether an earlier run has left its mark.
func (m *move) findSource() (resumed bool, err error) {
	all, err := m.main.ns.Placements()
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(all, func(p namespace.Placement) bool { return p.Name == m.share.Name })
	if m.From = m.To; i >= 0 && all[i].Made { // or else it has never been served, and begins where it is configured
		m.share.ID, m.From = all[i].ID, all[i].Group
	}
	for _, g := range []*group{m.to, m.main} { // a restore may have taken one's mark
		switch begun, err := readMark(g.ns); {
		case err != nil:
			return false, err
		case begun == nil:
		case begun.Share != m.share.Name || begun.To != m.To:
			return false, begun
		default:
			m.share.ID, m.From, resumed = begun.ID, begun.From, true
		}
	}
	return resumed, nil
}

// catchUp gives both groups main's volumes. A group that has never started joins the cluster.
func (m *move) catchUp() error {
	common, err := m.main.ns.Common()
	for _, g := range []*group{m.from, m.to} {
		if err == nil && g != m.main {
			err = g.ns.Follow(g.name, common)
		}
	}
	return err
}

// checkVolumes keeps a good copy from passing for a lost one, and a lost one for good.
func (m *move) checkVolumes() error {
	old, errOld := m.from.ns.Volumes()
	next, errNext := m.to.ns.Volumes()
	if err := cmp.Or(errOld, errNext); err != nil {
		return err
	}
	return m.from.ns.View(m.share.ID, func(view *namespace.View) error {
		for _, v := range old {
			agrees := func(o namespace.Volume) bool { return o.ID == v.ID && o.Lost == v.Lost && o.Removed == v.Removed }
			if view.Usage(v.ID) != (namespace.Usage{}) && !slices.ContainsFunc(next, agrees) {
				return fmt.Errorf("share %s has data on volume %s, which only one of the groups has given up; serve the share from %s until it has left that volume",
					m.share.Name, v.Name, m.From)
			}
		}
		return nil
	})
}

func (m *move) copy() error { return m.from.ns.CopyShare(m.ctx, m.share.ID, m.to.ns) }

func (m *move) verify() (err error) {
	if err = m.to.reopen(); err == nil { // so as to read the database, and not a cache
		m.Records, err = m.from.ns.VerifyShare(m.ctx, m.share.ID, m.to.ns)
	}
	return err
}

// taint fences the clients that were writing: the new group does not know them, and cannot recall their layouts.
func (m *move) taint() error {
	return m.to.ns.Taint(m.share.ID, func(*namespace.Intent) bool { return true })
}

// switchOver returns steps that can all be repeated.
func (m *move) switchOver() (steps []func() error) {
	each := func(step func(*group) error, groups ...*group) {
		for _, g := range groups {
			steps = append(steps, func() error { return step(g) })
		}
	}
	// Main is first to be marked and last to be cleared, since the next run starts from there.
	marked := []*group{m.main}
	for _, g := range []*group{m.to, m.from} {
		if g != m.main {
			marked = append(marked, g)
		}
	}
	each(func(g *group) error { return writeMark(g.ns, &mark{m.share.Name, m.share.ID, m.From, m.To}) }, marked...)
	each(func(g *group) error { return g.ns.PlaceShare(m.share, m.To) }, m.from, m.to, m.main)
	steps = append(steps,
		func() error { return policies.MoveShare(m.share.Name, m.from.ns, m.to.ns) },
		func() error { return m.from.ns.DropShare(m.ctx, m.share.ID) },
	)
	slices.Reverse(marked)
	each(func(g *group) error { return writeMark(g.ns, nil) }, marked...)
	return steps
}
