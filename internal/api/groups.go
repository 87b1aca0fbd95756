package api

import (
	"context"
	"slices"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/report"
)

func groupsRoute(api huma.API, mds MDS) {
	route(api, access.Any, "GET /v1/groups", "The groups of shares, and where each is served", func(context.Context, *none) ([]report.Group, error) {
		return mds.Groups()
	})
}

// Groups lists the groups of shares, main first.
func (c *Client) Groups(ctx context.Context) ([]report.Group, error) {
	return call[[]report.Group](ctx, c, request{pattern: "GET /v1/groups", limit: quick})
}

// Only returns a client whose questions one group answers, for itself alone.
func (c *Client) Only(group string) *Client {
	only := *c
	only.group = group
	return &only
}

// OrElse returns a client that turns to the servers at other URLs if it cannot connect to its own.
func (c *Client) OrElse(others []string) *Client {
	with := *c
	with.others = others
	return &with
}

// Directory is what a mover or an mds knows of the servers of the other groups.
type Directory struct {
	// Entry is a client of the server that is known from the start. The others get its token and its trust.
	Entry *Client
	// Own, unless it is nil, vouches in Entry's place, so that an mds does not call itself.
	Own Voucher

	mu      sync.Mutex // guards the fields below
	groups  []report.Group
	clients map[string]*Client // by group
}

// Learn takes the groups as Entry's server lists them. A group's client stays the same while its address does.
func (d *Directory) Learn(groups []report.Group) (err error) {
	groups = slices.DeleteFunc(groups, func(g report.Group) bool { return g.Here || g.API == "" })
	d.mu.Lock()
	defer d.mu.Unlock()
	clients := make(map[string]*Client)
	for _, g := range groups {
		if clients[g.Name], err = d.Entry.At(g.API); err != nil {
			return err
		}
		if old := d.clients[g.Name]; old != nil && old.base == clients[g.Name].base {
			clients[g.Name] = old
		}
	}
	d.groups, d.clients = groups, clients
	return nil
}

// Others asks Entry for the groups again, and returns their servers.
func (d *Directory) Others(ctx context.Context) (map[string]job.Coordinator, error) {
	groups, err := d.Entry.Groups(ctx)
	if err == nil {
		err = d.Learn(groups)
	}
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	servers := make(map[string]job.Coordinator)
	for name, c := range d.clients {
		servers[name] = c
	}
	return servers, nil
}

// Client returns that of another group, or nil if its address is not known.
func (d *Directory) Client(group string) *Client {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.clients[group]
}

// Vouch asks the server that has the share: a volume's descriptors have one lender on its host, for all groups.
func (d *Directory) Vouch(ctx context.Context, q bypass.Question) (bypass.Verdict, error) {
	return d.owner(q.Request.Share).Vouch(ctx, q)
}

func (d *Directory) owner(share string) Voucher {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, g := range d.groups {
		if g.Has(share) {
			return d.clients[g.Name]
		}
	}
	if d.Own != nil {
		return d.Own
	}
	return d.Entry
}
