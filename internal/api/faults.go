package api

import (
	"context"
	"io"
	"net/url"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/report"
)

// Keeper is what admins can ask of the mds before and after a fault.
type Keeper interface {
	VolumeAdmin() VolumeAdmin
	Check(ctx context.Context) (report.Check, error)
	Scrub(ctx context.Context, path string) (report.Scrub, error)
	CheckProgress() report.Progress
	ScrubProgress() report.Progress
	Lose(ctx context.Context, selector string, force bool) (report.Loss, error)
	Recoverable(ctx context.Context, path string) (report.Recovery, error)
	Recover(ctx context.Context, path string, force bool) (report.Recovery, error)
	Backup(ctx context.Context) (report.Backup, error)
	Snapshot() (io.ReadCloser, error)
	Aside() ([]report.Aside, error)
}

type scrubInput struct {
	Path string `query:"path" doc:"All shares if left out"`
}

type lostInput struct {
	SelectorInput
	Force bool `query:"force" doc:"Even if a volume is up"`
}

type recoverInput struct {
	PathInput
	Force bool `query:"force" doc:"Also discard current versions that have a good copy"`
}

func faultRoutes(api huma.API, k Keeper) {
	volumeRoutes(api, k.VolumeAdmin())
	route(api, access.Admin, "POST /v1/check", "Verify the metadata, and the volumes against it", func(ctx context.Context, _ *none) (report.Check, error) {
		return k.Check(ctx)
	})
	route(api, access.Admin, "POST /v1/scrub", "Verify checksums", func(ctx context.Context, in *scrubInput) (report.Scrub, error) {
		return k.Scrub(ctx, in.Path)
	})
	route(api, access.ReadOnly, "GET /v1/check", "How far the checks under way have got", func(context.Context, *none) (report.Progress, error) {
		return k.CheckProgress(), nil
	})
	route(api, access.ReadOnly, "GET /v1/scrub", "How far the scrubs under way have got", func(context.Context, *none) (report.Progress, error) {
		return k.ScrubProgress(), nil
	})
	route(api, access.Admin, "POST /v1/volumes/lost", "Declare volumes lost", func(ctx context.Context, in *lostInput) (report.Loss, error) {
		return k.Lose(ctx, in.Selector, in.Force)
	})
	route(api, access.ReadOnly, "GET /v1/volumes/aside", "The objects that a restore set aside", func(context.Context, *none) ([]report.Aside, error) {
		return k.Aside()
	})
	route(api, access.ReadOnly, "GET /v1/recover", "What can be brought back", func(ctx context.Context, in *PathInput) (report.Recovery, error) {
		return k.Recoverable(ctx, in.Path)
	})
	route(api, access.Admin, "POST /v1/recover", "Bring back last safe versions", func(ctx context.Context, in *recoverInput) (report.Recovery, error) {
		return k.Recover(ctx, in.Path, in.Force)
	})
	route(api, access.Admin, "POST /v1/backup", "Back up the metadata to its volume", func(ctx context.Context, _ *none) (report.Backup, error) {
		return k.Backup(ctx)
	})
	huma.Register(api, operation(access.Admin, "GET /v1/backup", "Download a backup"), func(context.Context, *none) (*huma.StreamResponse, error) {
		archive, err := k.Snapshot()
		if err != nil {
			return nil, httpError(err)
		}
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			defer archive.Close()
			ctx.SetHeader("Content-Type", "application/gzip")
			_, _ = io.Copy(ctx.BodyWriter(), archive) // the receiver finds a short one by its checksum
		}}, nil
	})
}

// Check verifies the metadata, and the volumes against it.
func (c *Client) Check(ctx context.Context) (report.Check, error) {
	return call[report.Check](ctx, c, request{pattern: "POST /v1/check"})
}

// Scrub verifies the checksums at or below a path, or all if it is empty.
func (c *Client) Scrub(ctx context.Context, path string) (report.Scrub, error) {
	return call[report.Scrub](ctx, c, request{pattern: "POST /v1/scrub", query: url.Values{"path": {path}}})
}

// CheckProgress adds up the checks that are under way.
func (c *Client) CheckProgress(ctx context.Context) (report.Progress, error) {
	return call[report.Progress](ctx, c, request{pattern: "GET /v1/check", limit: quick})
}

// ScrubProgress adds up the scrubs that are under way.
func (c *Client) ScrubProgress(ctx context.Context) (report.Progress, error) {
	return call[report.Progress](ctx, c, request{pattern: "GET /v1/scrub", limit: quick})
}

// Lose declares the selected volumes lost.
func (c *Client) Lose(ctx context.Context, selector string, force bool) (report.Loss, error) {
	return call[report.Loss](ctx, c, request{
		pattern: "POST /v1/volumes/lost", query: url.Values{"selector": {selector}, "force": {strconv.FormatBool(force)}},
	})
}

// Aside lists the objects that a restore has set aside.
func (c *Client) Aside(ctx context.Context) ([]report.Aside, error) {
	return call[[]report.Aside](ctx, c, request{pattern: "GET /v1/volumes/aside"})
}

// Recoverable lists the files that are lost or have an older version.
func (c *Client) Recoverable(ctx context.Context, path string) (report.Recovery, error) {
	return call[report.Recovery](ctx, c, request{pattern: "GET /v1/recover", query: url.Values{"path": {path}}})
}

// Recover brings back last safe versions.
func (c *Client) Recover(ctx context.Context, path string, force bool) (report.Recovery, error) {
	return call[report.Recovery](ctx, c, request{
		pattern: "POST /v1/recover", query: url.Values{"path": {path}, "force": {strconv.FormatBool(force)}},
	})
}

// Backup puts a backup on the configured volume.
func (c *Client) Backup(ctx context.Context) (report.Backup, error) {
	return call[report.Backup](ctx, c, request{pattern: "POST /v1/backup"})
}

// Snapshot downloads a backup.
func (c *Client) Snapshot(ctx context.Context) (io.ReadCloser, error) {
	return c.send(ctx, request{pattern: "GET /v1/backup"})
}
