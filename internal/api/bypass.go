package api

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/bypass"
)

// Voucher decides what a mover may open for a direct client.
type Voucher interface {
	Vouch(context.Context, bypass.Question) (bypass.Verdict, error)
}

func bypassRoute(api huma.API, v Voucher) {
	route(api, access.Mover, "POST /v1/work/vouch", "For movers: which object a direct client may open",
		func(ctx context.Context, in *body[bypass.Question]) (bypass.Verdict, error) {
			return v.Vouch(ctx, in.Body)
		})
}

// Vouch implements Voucher.
func (c *Client) Vouch(ctx context.Context, q bypass.Question) (bypass.Verdict, error) {
	return post[bypass.Verdict](ctx, c, "/v1/work/vouch", q)
}
