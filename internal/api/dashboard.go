package api

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/dashboard"
	"github.com/terracefs/terrace/internal/report"
)

// Browser is what the dashboard asks of the mds beyond what the commands do.
type Browser interface {
	List(ctx context.Context, path string, after uint64, limit int) (report.Listing, error)
	Traffic(window time.Duration, host string) (report.Traffic, error)
}

type listInput struct {
	PathInput
	After uint64 `query:"after" doc:"The next of the page before"`
	Limit int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type trafficInput struct {
	Window string `query:"window" default:"10m" enum:"10m,1h,24h"`
	Host   string `query:"host" doc:"Whose steps to give; all hosts together if left out"`
}

func browserRoutes(api huma.API, b Browser) {
	plainRoute(api, access.Public, "GET /{$}", http.HandlerFunc(dashboard.Serve))
	plainRoute(api, access.Public, "GET /dashboard/{file}", http.HandlerFunc(dashboard.Serve))
	route(api, access.ReadOnly, "GET /v1/entries", "A page of a folder's entries", func(ctx context.Context, in *listInput) (report.Listing, error) {
		return b.List(ctx, in.Path, in.After, in.Limit)
	})
	route(api, access.ReadOnly, "GET /v1/traffic", "What each host has read and written", func(_ context.Context, in *trafficInput) (report.Traffic, error) {
		window, err := time.ParseDuration(in.Window)
		if err != nil {
			return report.Traffic{}, err
		}
		return b.Traffic(window, in.Host)
	})
}
