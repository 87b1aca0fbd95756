package api

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/report"
)

// Doctor checks what the mds can see.
type Doctor interface {
	Diagnose(context.Context) (report.Diagnosis, error)
}

func doctorRoute(api huma.API, d Doctor) {
	route(api, access.ReadOnly, "GET /v1/doctor", "What is wrong with the volumes and the clients, and how to fix it",
		func(ctx context.Context, _ *none) (report.Diagnosis, error) { return d.Diagnose(ctx) })
}

// Diagnose implements Doctor.
func (c *Client) Diagnose(ctx context.Context) (report.Diagnosis, error) {
	return call[report.Diagnosis](ctx, c, request{pattern: "GET /v1/doctor"})
}
