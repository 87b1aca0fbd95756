package nfs4client

import (
	"context"
	"os"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// Locate asks where files lie in the packs on this host. A server other than Terrace answers
// nfs4.ErrOpIllegal, and one without layouts is not asked.
func (c *Client) Locate(ctx context.Context, names []string) (bypass.Located, error) {
	if !c.opts.Bypass || c.opts.DataServer == nil {
		return bypass.Located{}, nfs4.ErrOpIllegal
	}
	ask := At(c.root)
	found := typed(ask, bypass.OpLocate, func(w *xdr.Writer) {
		w.Uint32(uint32(len(names)))
		for _, name := range names {
			w.String(name)
		}
	}, func(r *xdr.Reader) bypass.Located { return bypass.ReadLocated(r, len(names)) })
	if err := c.Do(ctx, ask); err != nil {
		return bypass.Located{}, err
	}
	return *found, nil
}

// BorrowPack asks the mover on this host for a pack that Locate has named.
func (c *Client) BorrowPack(ctx context.Context, p bypass.Pack) (*os.File, error) {
	client := c.Session().Client
	req := bypass.Request{ClientID: client.ClientID, Ticket: p.Ticket[:], Share: c.Share("")}
	return c.movers.Borrow(ctx, bypass.Address(client.Scope, p.Volume), p.Lender, req)
}
