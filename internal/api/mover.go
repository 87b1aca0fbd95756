package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/metrics"
	"github.com/terracefs/terrace/internal/report"
)

// Mover is what a mover tells of itself.
type Mover interface {
	Status() report.MoverStatus
	Jobs() []report.Job
}

// MoverHandler serves a mover's routes to whoever has its own token, or one that the mds lets read.
func MoverHandler(m Mover, mds *Client) http.Handler {
	api, rt := newAPI("Terrace mover")
	route(api, access.ReadOnly, "GET /v1/status", "The mover's totals", func(context.Context, *none) (report.MoverStatus, error) {
		return m.Status(), nil
	})
	route(api, access.ReadOnly, "GET /v1/jobs", "Running and recent jobs", func(context.Context, *none) ([]report.Job, error) {
		return m.Jobs(), nil
	})
	metricsRoute(api, metrics.ForMover(m.Status))
	others := access.NewReferee(mds.roleOf)
	return rt.guard(func(ctx context.Context, token string) (access.Role, error) {
		if mds.token.Is(token) {
			return access.ReadOnly, nil
		}
		return others.Identify(ctx, token)
	}, rt.mux)
}

// roleOf asks what another's token proves.
func (c *Client) roleOf(ctx context.Context, token string) (access.Role, error) {
	credential, err := access.Fixed(token)
	if err != nil {
		return "", nil //nolint:nilerr // what is no token proves nothing
	}
	as := *c
	as.token = credential
	caller, err := call[report.Bearer](ctx, &as, request{pattern: "GET /v1/role", limit: 2 * time.Second})
	if errors.Is(err, job.ErrDenied) {
		return "", nil
	}
	return access.Role(caller.Role), err
}
