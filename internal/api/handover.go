package api

import (
	"context"
	"net/url"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/report"
)

// Owner is an mds that can leave its shares to a standby.
type Owner interface {
	Seating(ctx context.Context) (report.Seating, error)
	Handover(ctx context.Context, group, machine string) (report.Handover, error)
}

type handoverInput struct {
	Group string `query:"group"`
	To    string `query:"to" doc:"The standby's machine; any if it is left out"`
}

func handoverRoutes(api huma.API, o Owner) {
	route(api, access.ReadOnly, "GET /v1/owner", "Which machine serves a group, and which stand by", func(ctx context.Context, _ *none) (report.Seating, error) {
		return o.Seating(ctx)
	})
	route(api, access.Admin, "POST /v1/handover", "Have a standby take over", func(ctx context.Context, in *handoverInput) (report.Handover, error) {
		return o.Handover(ctx, in.Group, in.To)
	})
}

// Seating says which machine serves a group, and which stand by.
func (c *Client) Seating(ctx context.Context, group string) (report.Seating, error) {
	return call[report.Seating](ctx, c, request{pattern: "GET /v1/owner", query: url.Values{"group": {group}}, limit: quick})
}

// Handover has a group's owner stop, and leave it to the standby on a machine, or to any if that is empty.
func (c *Client) Handover(ctx context.Context, group, machine string) (report.Handover, error) {
	return call[report.Handover](ctx, c, request{pattern: "POST /v1/handover", query: url.Values{"group": {group}, "to": {machine}}, limit: quick})
}
