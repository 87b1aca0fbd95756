package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/export"
	"github.com/terracefs/terrace/internal/history"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/units"
	"github.com/terracefs/terrace/internal/yamlfile"
)

// MDS is what admins can ask of the mds. A path starts with its share.
type MDS interface {
	Adopter
	Browser
	Doctor
	Keeper
	Peer
	Owner
	Stager
	Voucher
	Discard(ctx context.Context, path string) (report.Recovery, error)
	Status() (report.Status, error)
	Shares() ([]string, error)
	Groups() ([]report.Group, error)
	Files() export.Source
	Jobs(limit int) []report.Job
	Objectives() (report.Objectives, error)
	Apply(filename string, text []byte) (report.Objectives, error)
	Plan(ctx context.Context, filename string, text []byte) (report.Plan, error)
	Explain(ctx context.Context, path string) (report.Explanation, error)
	Tag(ctx context.Context, path string, tags map[string]string) (report.Tags, error)
	Where(ctx context.Context, path string) (report.Where, error)
	Wait(ctx context.Context, path string, safe bool, patience time.Duration) (report.Wait, error)
}

// PathInput is the query of a route that is about a path.
type PathInput struct {
	Path string `query:"path" required:"true" doc:"Starts with its share, and may hold any bytes"`
}

type waitInput struct {
	PathInput
	Safe    bool   `query:"safe" doc:"Wait for safe, not for aligned"`
	Timeout string `query:"timeout" default:"0s" doc:"How long to wait before answering no: a duration up to 1m"`
}

type jobsInput struct {
	Limit int `query:"limit" minimum:"0" doc:"Only the first so many of each group; all if left out"`
}

type tagInput struct {
	PathInput
	Body map[string]string `doc:"An empty value removes a tag"`
}

type applyInput struct {
	Filename string `query:"filename" default:"objectives.yaml" doc:"For messages"`
	RawBody  []byte `contentType:"application/yaml"`
}

// Options configures Handler.
type Options struct {
	Tokens  Tokens
	History *history.Book
	Metrics http.Handler
	// Relay, unless it is nil, comes between the check of the caller's role and the routes.
	Relay func(routes http.Handler) http.Handler
}

// Handler serves the routes of the mds.
func Handler(mds MDS, movers job.Coordinator, opts Options) http.Handler {
	api, rt := newAPI("Terrace")
	tokenRoutes(api, opts.Tokens)
	statusRoutes(api, mds)
	groupsRoute(api, mds)
	metricsRoute(api, opts.Metrics)
	historyRoute(api, opts.History)
	objectiveRoutes(api, mds)
	stageRoutes(api, mds)
	workRoutes(api, movers)
	bypassRoute(api, mds)
	handoverRoutes(api, mds)
	doctorRoute(api, mds)
	faultRoutes(api, mds)
	adoptRoutes(api, mds)
	peerRoute(api, mds)
	browserRoutes(api, mds)
	exportRoutes(api, mds.Files())
	return endPolls(rt.handler(opts))
}

func statusRoutes(api huma.API, mds MDS) {
	route(api, access.ReadOnly, "GET /v1/status", "The state of the cluster", func(context.Context, *none) (report.Status, error) {
		return mds.Status()
	})
	route(api, access.ReadOnly, "GET /v1/volumes", "The volumes", func(context.Context, *none) ([]report.Volume, error) {
		status, err := mds.Status()
		return status.Volumes, err
	})
	route(api, access.ReadOnly, "GET /v1/movers", "The movers", func(context.Context, *none) ([]report.Mover, error) {
		status, err := mds.Status()
		return status.Movers, err
	})
	route(api, access.ReadOnly, "GET /v1/shares", "The names of the shares", func(context.Context, *none) ([]string, error) {
		return mds.Shares()
	})
	route(api, access.ReadOnly, "GET /v1/jobs", "The copies that are being made, and the next", func(_ context.Context, in *jobsInput) ([]report.Job, error) {
		return mds.Jobs(in.Limit), nil
	})
}

func objectiveRoutes(api huma.API, mds MDS) {
	route(api, access.ReadOnly, "GET /v1/objectives", "The objectives in force", func(context.Context, *none) (report.Objectives, error) {
		inForce, err := mds.Objectives()
		if err == nil { // JSON could not carry UTF-16
			inForce.Text, err = yamlfile.Decode([]byte(inForce.Text))
		}
		return inForce, err
	})
	route(api, access.Admin, "PUT /v1/objectives", "Replace all objectives", func(_ context.Context, in *applyInput) (report.Objectives, error) {
		return mds.Apply(in.Filename, in.RawBody)
	})
	route(api, access.ReadOnly, "POST /v1/plan", "What objectives would move", func(ctx context.Context, in *applyInput) (report.Plan, error) {
		return mds.Plan(ctx, in.Filename, in.RawBody)
	})
	route(api, access.ReadOnly, "GET /v1/explain", "What the objectives make of a path", func(ctx context.Context, in *PathInput) (report.Explanation, error) {
		return mds.Explain(ctx, in.Path)
	})
	route(api, access.Admin, "PATCH /v1/tags", "Set and remove tags", func(ctx context.Context, in *tagInput) (report.Tags, error) {
		return mds.Tag(ctx, in.Path, in.Body)
	})
	route(api, access.Admin, "DELETE /v1/recover", "Give up deleted sets", func(ctx context.Context, in *PathInput) (report.Recovery, error) {
		return mds.Discard(ctx, in.Path)
	})
	route(api, access.ReadOnly, "GET /v1/where", "A file's copies, or a folder's totals", func(ctx context.Context, in *PathInput) (report.Where, error) {
		return mds.Where(ctx, in.Path)
	})
	route(api, access.ReadOnly, "GET /v1/wait", "Wait until a path is aligned or safe", func(ctx context.Context, in *waitInput) (report.Wait, error) {
		timeout, err := units.Duration(in.Timeout)
		if err != nil || timeout > time.Minute {
			return report.Wait{}, report.BadInput("timeout must be a duration up to 1m, such as 30s, not %q", in.Timeout)
		}
		return mds.Wait(ctx, in.Path, in.Safe, timeout)
	})
}

// Status returns the state of the cluster.
func (c *Client) Status(ctx context.Context) (report.Status, error) {
	return call[report.Status](ctx, c, request{pattern: "GET /v1/status", limit: quick})
}

// Shares returns the names of the shares.
func (c *Client) Shares(ctx context.Context) ([]string, error) {
	return call[[]string](ctx, c, request{pattern: "GET /v1/shares", limit: quick})
}

// Apply replaces all objectives.
func (c *Client) Apply(ctx context.Context, filename string, text []byte) (report.Objectives, error) {
	return call[report.Objectives](ctx, c, request{
		pattern: "PUT /v1/objectives", query: url.Values{"filename": {filename}}, contentType: "application/yaml", body: text, limit: quick,
	})
}

// Plan returns what objectives would move.
func (c *Client) Plan(ctx context.Context, filename string, text []byte) (report.Plan, error) {
	return call[report.Plan](ctx, c, request{
		pattern: "POST /v1/plan", query: url.Values{"filename": {filename}}, contentType: "application/yaml", body: text,
	})
}

// Explain returns what the objectives make of a path.
func (c *Client) Explain(ctx context.Context, path string) (report.Explanation, error) {
	return call[report.Explanation](ctx, c, request{pattern: "GET /v1/explain", query: url.Values{"path": {path}}})
}

// Tag sets tags, or with an empty value removes them, and returns those that the path then has.
func (c *Client) Tag(ctx context.Context, path string, tags map[string]string) (report.Tags, error) {
	text, err := json.Marshal(tags)
	if err != nil {
		return report.Tags{}, err
	}
	return call[report.Tags](ctx, c, request{pattern: "PATCH /v1/tags", query: url.Values{"path": {path}}, contentType: "application/json", body: text})
}

// Where returns a file's copies, or a folder's totals.
func (c *Client) Where(ctx context.Context, path string) (report.Where, error) {
	return call[report.Where](ctx, c, request{pattern: "GET /v1/where", query: url.Values{"path": {path}}})
}

// Wait gives a path up to patience, a minute at most, to become aligned or safe.
func (c *Client) Wait(ctx context.Context, path string, safe bool, patience time.Duration) (report.Wait, error) {
	return call[report.Wait](ctx, c, request{pattern: "GET /v1/wait", query: url.Values{
		"path": {path}, "safe": {strconv.FormatBool(safe)}, "timeout": {fmt.Sprint(patience.Milliseconds(), "ms")},
	}})
}
