package api

import (
	"context"
	"net/url"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/units"
)

// VolumeAdmin changes the volumes of a running mds.
type VolumeAdmin interface {
	Add(ctx context.Context, item []byte) (report.Change, error)
	Pause(ctx context.Context, selector string, length time.Duration) (report.Clearance, error)
	Drain(ctx context.Context, selector string) (report.Clearance, error)
	Clearance(ctx context.Context, selector string, goal fleet.Goal) (report.Clearance, error)
	Resume(ctx context.Context, selector string) (report.Change, error)
	Replace(ctx context.Context, selector string) (report.Change, error)
	Remove(ctx context.Context, selector string) (report.Change, error)
}

// SelectorInput is the query of a route that is about some volumes.
type SelectorInput struct {
	Selector string `query:"selector" required:"true" doc:"A volume, a host, a tier, a label or a host list"`
}

type pauseInput struct {
	SelectorInput
	For string `query:"for" required:"true" doc:"Such as 30m"`
}

type addInput struct {
	RawBody []byte `contentType:"application/yaml" doc:"One item of the configuration's volumes, in YAML or JSON"`
}

func volumeRoutes(api huma.API, v VolumeAdmin) {
	route(api, access.Admin, "POST /v1/volumes", "Add volumes", func(ctx context.Context, in *addInput) (report.Change, error) {
		return v.Add(ctx, in.RawBody)
	})
	route(api, access.Admin, "DELETE /v1/volumes", "Remove volumes, unless a sole copy is there", func(ctx context.Context, in *SelectorInput) (report.Change, error) {
		return v.Remove(ctx, in.Selector)
	})
	route(api, access.Admin, "POST /v1/volumes/replace", "Take in new disks under old names", func(ctx context.Context, in *SelectorInput) (report.Change, error) {
		return v.Replace(ctx, in.Selector)
	})
	route(api, access.Admin, "POST /v1/volumes/resume", "End a pause or a drain", func(ctx context.Context, in *SelectorInput) (report.Change, error) {
		return v.Resume(ctx, in.Selector)
	})
	route(api, access.Admin, "POST /v1/volumes/pause", "Pause volumes", func(ctx context.Context, in *pauseInput) (report.Clearance, error) {
		length, err := units.Duration(in.For)
		if err != nil {
			return report.Clearance{}, report.BadInput("the length of the pause: %w", err)
		}
		return v.Pause(ctx, in.Selector, length)
	})
	route(api, access.ReadOnly, "GET /v1/volumes/pause", "What still depends on paused volumes", func(ctx context.Context, in *SelectorInput) (report.Clearance, error) {
		return v.Clearance(ctx, in.Selector, fleet.Paused)
	})
	route(api, access.Admin, "POST /v1/volumes/drain", "Drain volumes", func(ctx context.Context, in *SelectorInput) (report.Clearance, error) {
		return v.Drain(ctx, in.Selector)
	})
	route(api, access.ReadOnly, "GET /v1/volumes/drain", "What is left on draining volumes", func(ctx context.Context, in *SelectorInput) (report.Clearance, error) {
		return v.Clearance(ctx, in.Selector, fleet.Drained)
	})
}

func selecting(pattern, selector string) request {
	return request{pattern: pattern, query: url.Values{"selector": {selector}}}
}

// AddVolumes adds the volumes of one item of the configuration's volumes.
func (c *Client) AddVolumes(ctx context.Context, item []byte) (report.Change, error) {
	return call[report.Change](ctx, c, request{pattern: "POST /v1/volumes", contentType: "application/yaml", body: item})
}

// RemoveVolumes removes volumes, unless a sole copy is there.
func (c *Client) RemoveVolumes(ctx context.Context, selector string) (report.Change, error) {
	return call[report.Change](ctx, c, selecting("DELETE /v1/volumes", selector))
}

// Replace takes in new disks under old names.
func (c *Client) Replace(ctx context.Context, selector string) (report.Change, error) {
	return call[report.Change](ctx, c, selecting("POST /v1/volumes/replace", selector))
}

// Resume ends a pause or a drain.
func (c *Client) Resume(ctx context.Context, selector string) (report.Change, error) {
	return call[report.Change](ctx, c, selecting("POST /v1/volumes/resume", selector))
}

// Pause pauses volumes for a length of time such as "30m".
func (c *Client) Pause(ctx context.Context, selector, length string) (report.Clearance, error) {
	r := selecting("POST /v1/volumes/pause", selector)
	r.query.Set("for", length)
	return call[report.Clearance](ctx, c, r)
}

// Pausing says what still depends on paused volumes.
func (c *Client) Pausing(ctx context.Context, selector string) (report.Clearance, error) {
	return call[report.Clearance](ctx, c, selecting("GET /v1/volumes/pause", selector))
}

// Drain starts to move everything off volumes.
func (c *Client) Drain(ctx context.Context, selector string) (report.Clearance, error) {
	return call[report.Clearance](ctx, c, selecting("POST /v1/volumes/drain", selector))
}

// Draining says what is left on draining volumes.
func (c *Client) Draining(ctx context.Context, selector string) (report.Clearance, error) {
	return call[report.Clearance](ctx, c, selecting("GET /v1/volumes/drain", selector))
}
