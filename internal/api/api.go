// Package api is the REST interface of the mds and of a mover, and the client of the first.
//
// Paths travel in the query and files in the body as they are, because JSON cannot carry every byte.
package api

import (
	"context"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/version"
)

// MaxBody is above the limit on an objectives file, whose parser explains it better.
const MaxBody = 2 << 20

// body is a request or a response that has nothing but its body.
type body[T any] struct{ Body T }

type none struct{}

// newAPI returns an API that has only /healthz and /openapi.json, and its router.
func newAPI(title string) (huma.API, *router) {
	config := huma.DefaultConfig(title, version.String())
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}
	mux := http.NewServeMux()
	rt := &router{Adapter: humago.NewAdapter(mux, ""), mux: mux, routes: map[string]*huma.Operation{}}
	api := huma.NewAPI(config, rt)

	type health struct {
		Status string `json:"status"`
	}
	route(api, access.Public, "GET /healthz", "Liveness", func(context.Context, *none) (health, error) { return health{"ok"}, nil })
	return api, rt
}

// schemaName keeps the movers' types apart from the reports of the same names.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.PkgPath() == reflect.TypeFor[job.Job]().PkgPath() {
		return "Work" + name
	}
	return name
}

// route registers a handler for a pattern such as "GET /v1/status", which needs at least a role.
func route[In, Out any](api huma.API, least access.Role, pattern, summary string, handle func(context.Context, *In) (Out, error)) {
	op := operation(least, pattern, summary)
	if recorded(op) {
		handle = record(handle)
	}
	huma.Register(api, op, func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, httpError(err)
		}
		return &body[Out]{out}, nil
	})
}

// plainRoute registers a handler that /openapi.json does not describe.
func plainRoute(api huma.API, least access.Role, pattern string, handler http.Handler) {
	api.Adapter().Handle(new(operation(least, pattern, "")), func(ctx huma.Context) {
		r, w := humago.Unwrap(ctx)
		handler.ServeHTTP(w, r)
	})
}

func operation(least access.Role, pattern, summary string) huma.Operation {
	method, path, _ := strings.Cut(pattern, " ")
	op := huma.Operation{
		OperationID: strings.ToLower(method) + strings.ReplaceAll(strings.TrimPrefix(path, "/v1"), "/", "-"),
		Method:      method, Path: path, Summary: summary, MaxBodyBytes: MaxBody, Extensions: map[string]any{roleKey: least},
	}
	// These follow the stored records closely, so they are kept out of /openapi.json and out of what is promised.
	op.Hidden = least == access.Server || strings.HasPrefix(path, "/v1/export/")
	if least == access.Public {
		op.Security = []map[string][]string{{}}
	}
	return op
}

// metricsRoute is in /openapi.json, though Prometheus's library answers it.
func metricsRoute(api huma.API, handler http.Handler) {
	huma.Register(api, operation(access.ReadOnly, "GET /metrics", "The status, for Prometheus"), func(context.Context, *none) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			handler.ServeHTTP(w, r)
		}}, nil
	})
}

func httpError(err error) error {
	if report.IsBadInput(err) {
		return huma.Error400BadRequest(err.Error())
	}
	return huma.Error500InternalServerError(err.Error())
}
