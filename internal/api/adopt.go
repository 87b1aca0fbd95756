package api

import (
	"context"
	"encoding/json"
	"net/url"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/report"
)

// Adopter takes existing storage into the namespace.
type Adopter interface {
	Adopt(ctx context.Context, req report.AdoptRequest) (report.Adoption, error)
	Adoptions() ([]report.Adoption, error)
	Adoption(ctx context.Context, volume string, withPlan bool) (report.Adoption, error)
}

type adoptionInput struct {
	Volume string `query:"volume" required:"true"`
	Plan   bool   `query:"plan" doc:"Also work out what the objectives will move"`
}

func adoptRoutes(api huma.API, a Adopter) {
	route(api, access.Admin, "POST /v1/adoptions", "Adopt a source, or scan it again", func(ctx context.Context, in *body[report.AdoptRequest]) (report.Adoption, error) {
		return a.Adopt(ctx, in.Body)
	})
	route(api, access.ReadOnly, "GET /v1/adoptions", "The adopted sources", func(context.Context, *none) ([]report.Adoption, error) {
		return a.Adoptions()
	})
	route(api, access.ReadOnly, "GET /v1/adoptions/scan", "One source and its latest scan", func(ctx context.Context, in *adoptionInput) (report.Adoption, error) {
		return a.Adoption(ctx, in.Volume, in.Plan)
	})
}

// Adopt begins the scan of a source, or joins the one under way. Only a dry run waits for its end.
func (c *Client) Adopt(ctx context.Context, req report.AdoptRequest) (report.Adoption, error) {
	text, err := json.Marshal(req)
	if err != nil {
		return report.Adoption{}, err
	}
	return call[report.Adoption](ctx, c, request{pattern: "POST /v1/adoptions", contentType: "application/json", body: text})
}

// Adoptions lists the adopted sources.
func (c *Client) Adoptions(ctx context.Context) ([]report.Adoption, error) {
	return call[[]report.Adoption](ctx, c, request{pattern: "GET /v1/adoptions", limit: quick})
}

// Adoption describes one source and its latest scan.
func (c *Client) Adoption(ctx context.Context, volume string, withPlan bool) (report.Adoption, error) {
	r := request{pattern: "GET /v1/adoptions/scan", query: url.Values{"volume": {volume}, "plan": {strconv.FormatBool(withPlan)}}}
	if !withPlan {
		r.limit = quick
	}
	return call[report.Adoption](ctx, c, r)
}
