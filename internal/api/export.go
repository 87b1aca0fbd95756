package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/export"
	"github.com/terracefs/terrace/internal/report"
)

// outcomeTrailer follows the bytes of a file, whose checksum is known only at their end. It is "ok", or
// what went wrong, percent-encoded.
const outcomeTrailer = "Terrace-Outcome"

// NodeInput is the query of a route that is about a file, wherever that is renamed to.
type NodeInput struct {
	ID uint64 `query:"id" required:"true"`
}

type entriesInput struct {
	NodeInput
	After uint64 `query:"after" doc:"The cookie of the last entry seen"`
}

type bytesInput struct {
	NodeInput
	Copy     uint64 `query:"copy" required:"true" doc:"The id of one of its copies"`
	Size     int64  `query:"size" required:"true" minimum:"0"`
	Checksum uint64 `query:"checksum"`
}

func exportRoutes(api huma.API, from export.Source) {
	route(api, access.Admin, "GET /v1/export/find", "For export: the file at a path", func(ctx context.Context, in *PathInput) (report.Node, error) {
		return from.Find(ctx, in.Path)
	})
	route(api, access.Admin, "GET /v1/export/node", "For export: a file as it is now", func(ctx context.Context, in *NodeInput) (report.Node, error) {
		return from.Node(ctx, in.ID)
	})
	route(api, access.Admin, "GET /v1/export/entries", "For export: a folder's next entries", func(ctx context.Context, in *entriesInput) ([]report.Node, error) {
		return from.Entries(ctx, in.ID, in.After)
	})
	route(api, access.Admin, "GET /v1/export/skipped", "For export: what scans have left out", func(ctx context.Context, in *PathInput) ([]report.Failure, error) {
		return from.Skipped(ctx, in.Path)
	})
	huma.Register(api, operation(access.Admin, "GET /v1/export/bytes", "For export: one copy of a file"), func(_ context.Context, in *bytesInput) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			ctx.SetHeader("Content-Type", "application/octet-stream")
			ctx.SetHeader("Trailer", outcomeTrailer)
			ctx.SetStatus(http.StatusOK)
			outcome := "ok"
			if err := from.Read(ctx.Context(), ctx.BodyWriter(), report.Node{ID: in.ID, Size: in.Size, Checksum: in.Checksum}, in.Copy); err != nil {
				text := err.Error()
				outcome = url.QueryEscape(text[:min(len(text), 1000)]) // a trailer has little room
			}
			ctx.SetHeader(outcomeTrailer, outcome)
		}}, nil
	})
}

// Files returns the files of the mds, to be exported.
func (c *Client) Files() export.Source { return remoteFiles{c} }

type remoteFiles struct{ *Client }

func decimal(n uint64) []string { return []string{strconv.FormatUint(n, 10)} }

func (c remoteFiles) Find(ctx context.Context, path string) (report.Node, error) {
	return call[report.Node](ctx, c.Client, request{pattern: "GET /v1/export/find", query: url.Values{"path": {path}}})
}

func (c remoteFiles) Node(ctx context.Context, id uint64) (report.Node, error) {
	return call[report.Node](ctx, c.Client, request{pattern: "GET /v1/export/node", query: url.Values{"id": decimal(id)}, limit: quick})
}

func (c remoteFiles) Entries(ctx context.Context, folder, after uint64) ([]report.Node, error) {
	return call[[]report.Node](ctx, c.Client, request{pattern: "GET /v1/export/entries", query: url.Values{"id": decimal(folder), "after": decimal(after)}})
}

func (c remoteFiles) Skipped(ctx context.Context, path string) ([]report.Failure, error) {
	return call[[]report.Failure](ctx, c.Client, request{pattern: "GET /v1/export/skipped", query: url.Values{"path": {path}}})
}

func (c remoteFiles) Read(ctx context.Context, w io.Writer, f report.Node, copyID uint64) error {
	resp, err := c.do(ctx, request{pattern: "GET /v1/export/bytes", query: url.Values{
		"id": decimal(f.ID), "copy": decimal(copyID), "size": decimal(uint64(f.Size)), "checksum": decimal(f.Checksum),
	}})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(w, resp.Body); err != nil {
		return err
	}
	switch outcome, _ := url.QueryUnescape(resp.Trailer.Get(outcomeTrailer)); outcome {
	case "ok":
		return nil
	case "":
		return fmt.Errorf("%s did not confirm the bytes; a proxy must pass on HTTP trailers", c.base)
	default:
		return errors.New(outcome)
	}
}
