package api

import (
	"context"
	"net/url"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/units"
)

// Tokens is what the mds knows of tokens, and can do with them.
type Tokens interface {
	// Identify returns the zero Role for a wrong token.
	Identify(token string) access.Role
	List() []report.Token
	Rotate(ctx context.Context, role access.Role, overlap time.Duration) (report.Token, error)
	Revoke(ctx context.Context, role access.Role) (report.Token, error)
}

// RoleInput is the query of a route that is about a role's token.
type RoleInput struct {
	Role string `query:"role" required:"true" doc:"admin, read-only or mover"`
}

type rotateInput struct {
	RoleInput
	Overlap string `query:"overlap" default:"24h" doc:"How long earlier tokens are still accepted; 0 ends them at once"`
}

func tokenRoutes(api huma.API, tokens Tokens) {
	route(api, access.Any, "GET /v1/role", "The role of the caller's token", func(ctx context.Context, _ *none) (report.Bearer, error) {
		return report.Bearer{Role: string(callerOf(ctx))}, nil
	})
	route(api, access.ReadOnly, "GET /v1/tokens", "When each token was rotated", func(context.Context, *none) ([]report.Token, error) {
		return tokens.List(), nil
	})
	route(api, access.Admin, "POST /v1/tokens/rotate", "Rotate a token", func(ctx context.Context, in *rotateInput) (report.Token, error) {
		role, err := access.ParseRole(in.Role)
		if err != nil {
			return report.Token{}, err
		}
		overlap, err := units.Duration(in.Overlap)
		if err != nil {
			return report.Token{}, report.BadInput("the overlap: %w", err)
		}
		return tokens.Rotate(ctx, role, overlap)
	})
	route(api, access.Admin, "POST /v1/tokens/revoke", "End earlier tokens", func(ctx context.Context, in *RoleInput) (report.Token, error) {
		role, err := access.ParseRole(in.Role)
		if err != nil {
			return report.Token{}, err
		}
		return tokens.Revoke(ctx, role)
	})
}

// Tokens says when each token was rotated.
func (c *Client) Tokens(ctx context.Context) ([]report.Token, error) {
	return call[[]report.Token](ctx, c, request{pattern: "GET /v1/tokens", limit: quick})
}

// RotateToken gives a role a new token. The earlier ones are accepted for an overlap such as "24h".
func (c *Client) RotateToken(ctx context.Context, role access.Role, overlap string) (report.Token, error) {
	return call[report.Token](ctx, c, request{
		pattern: "POST /v1/tokens/rotate", query: url.Values{"role": {string(role)}, "overlap": {overlap}}, limit: quick,
	})
}

// RevokeTokens ends a role's earlier tokens.
func (c *Client) RevokeTokens(ctx context.Context, role access.Role) (report.Token, error) {
	return call[report.Token](ctx, c, request{pattern: "POST /v1/tokens/revoke", query: url.Values{"role": {string(role)}}, limit: quick})
}
