package api

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/job"
)

type reportOutput struct {
	Verdict job.Verdict `json:"verdict" enum:"committed,refused,unknown"`
}

func workRoutes(api huma.API, c job.Coordinator) {
	route(api, access.Mover, "GET /v1/work/volumes", "For movers: how to open each volume", func(ctx context.Context, _ *none) ([]job.Volume, error) {
		return c.Volumes(ctx)
	})
	route(api, access.Mover, "POST /v1/work/lease", "For movers: wait for jobs", func(ctx context.Context, in *body[job.Request]) (job.Grant, error) {
		grant, err := c.Lease(ctx, in.Body)
		gone := ctx.Err()
		if gone == nil {
			return grant, err
		}
		for _, j := range grant.Jobs { // if this fails, their leases lapse
			_, _ = c.Report(context.WithoutCancel(ctx), job.Result{ID: j.ID, Fault: job.Stopped, Error: "the mover hung up"})
		}
		return job.Grant{}, gone
	})
	route(api, access.Mover, "POST /v1/work/heartbeat", "For movers: renew leases", func(ctx context.Context, in *body[job.Heartbeat]) (job.Orders, error) {
		return c.Heartbeat(ctx, in.Body)
	})
	route(api, access.Mover, "POST /v1/work/report", "For movers: end a job", func(ctx context.Context, in *body[job.Result]) (reportOutput, error) {
		verdict, err := c.Report(ctx, in.Body)
		return reportOutput{verdict}, err
	})
}

// Volumes implements job.Coordinator.
func (c *Client) Volumes(ctx context.Context) ([]job.Volume, error) {
	return call[[]job.Volume](ctx, c, request{pattern: "GET /v1/work/volumes", limit: quick})
}

// Lease implements job.Coordinator.
func (c *Client) Lease(ctx context.Context, req job.Request) (job.Grant, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*job.LongestPoll) // an mds that lost power closes nothing
	defer cancel()
	return post[job.Grant](ctx, c, "/v1/work/lease", req)
}

// Heartbeat implements job.Coordinator.
func (c *Client) Heartbeat(ctx context.Context, beat job.Heartbeat) (job.Orders, error) {
	return post[job.Orders](ctx, c, "/v1/work/heartbeat", beat)
}

// Report implements job.Coordinator.
func (c *Client) Report(ctx context.Context, result job.Result) (job.Verdict, error) {
	out, err := post[reportOutput](ctx, c, "/v1/work/report", result)
	return out.Verdict, err
}
