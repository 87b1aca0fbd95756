package api

import (
	"context"
	"net/url"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/report"
)

// Stager is what a job's prolog and epilog can ask of the mds.
type Stager interface {
	Stage(ctx context.Context, req report.StageRequest) (report.Staging, error)
	Stagings() []report.Staging
	Staged(ctx context.Context, name string) (report.Staged, error)
	Release(name string) ([]report.Staging, error)
}

type stagingInput struct {
	Name string `query:"name" required:"true"`
}

func stageRoutes(api huma.API, s Stager) {
	route(api, access.Admin, "POST /v1/stagings", "Keep a path on some volumes for a job", func(ctx context.Context, in *body[report.StageRequest]) (report.Staging, error) {
		return s.Stage(ctx, in.Body)
	})
	route(api, access.ReadOnly, "GET /v1/stagings", "The stagings in force", func(context.Context, *none) ([]report.Staging, error) {
		return s.Stagings(), nil
	})
	route(api, access.ReadOnly, "GET /v1/stagings/progress", "How far a staging has got", func(ctx context.Context, in *stagingInput) (report.Staged, error) {
		return s.Staged(ctx, in.Name)
	})
	route(api, access.Admin, "DELETE /v1/stagings", "End a staging", func(_ context.Context, in *stagingInput) ([]report.Staging, error) {
		return s.Release(in.Name)
	})
}

// Stage keeps a path on some volumes for a job.
func (c *Client) Stage(ctx context.Context, req report.StageRequest) (report.Staging, error) {
	return post[report.Staging](ctx, c, "/v1/stagings", req)
}

// Stagings lists those in force.
func (c *Client) Stagings(ctx context.Context) ([]report.Staging, error) {
	return call[[]report.Staging](ctx, c, request{pattern: "GET /v1/stagings"})
}

// Staged says how far a staging has got.
func (c *Client) Staged(ctx context.Context, name string) (report.Staged, error) {
	return call[report.Staged](ctx, c, request{pattern: "GET /v1/stagings/progress", query: url.Values{"name": {name}}})
}

// Release ends a staging.
func (c *Client) Release(ctx context.Context, name string) ([]report.Staging, error) {
	return call[[]report.Staging](ctx, c, request{pattern: "DELETE /v1/stagings", query: url.Values{"name": {name}}})
}

// Discard gives up the deleted sets at or below a path.
func (c *Client) Discard(ctx context.Context, path string) (report.Recovery, error) {
	return call[report.Recovery](ctx, c, request{pattern: "DELETE /v1/recover", query: url.Values{"path": {path}}})
}
