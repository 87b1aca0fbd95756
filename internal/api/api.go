// Package api is the REST interface of the mds and of a mover, and the client of the first.
//
// Paths travel in the query and files in the body as they are, because JSON cannot carry every byte.
package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/version"
)

const maxHeader = 256 << 10

// body is a request or a response that has nothing but its body.
type body[T any] struct{ Body T }

type none struct{}

// newAPI returns an API that has only /healthz and /openapi.json, and the handler that guards it.
func newAPI(title, token string) (huma.API, http.Handler) {
	config := huma.DefaultConfig(title, version.String())
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}
	mux := http.NewServeMux()
	api := humago.New(mux, config)

	type health struct {
		Status string `json:"status"`
	}
	huma.Register(api, huma.Operation{
		OperationID: "health", Method: http.MethodGet, Path: "/healthz", Summary: "Liveness", Security: []map[string][]string{{}},
	}, func(context.Context, *none) (*body[health], error) { return &body[health]{health{"ok"}}, nil })
	return api, guard(token, mux)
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

// guard refuses a request without the token before any of its body is read.
func guard(token string, next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(token)) // hashes have one length, so the comparison hides that too
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(given))
		valid := subtle.ConstantTimeCompare(got[:], want[:]) == 1 && given != "" && strings.EqualFold(scheme, "Bearer")
		if valid || r.URL.Path == "/healthz" || r.URL.Path == "/openapi.json" {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintln(w, `{"title":"Unauthorized","status":401,"detail":"send the contents of admin.token as a bearer token"}`)
	})
}

// route registers a handler for a pattern such as "GET /v1/status".
func route[In, Out any](api huma.API, pattern, summary string, handle func(context.Context, *In) (Out, error)) {
	huma.Register(api, operation(pattern, summary), func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, httpError(err)
		}
		return &body[Out]{out}, nil
	})
}

func operation(pattern, summary string) huma.Operation {
	const maxBody = 2 << 20 // above the limit on an objectives file, whose parser explains it better
	method, path, _ := strings.Cut(pattern, " ")
	return huma.Operation{
		OperationID: strings.ToLower(method) + strings.ReplaceAll(strings.TrimPrefix(path, "/v1"), "/", "-"),
		Method:      method, Path: path, Summary: summary, MaxBodyBytes: maxBody,
	}
}

func httpError(err error) error {
	if report.IsBadInput(err) {
		return huma.Error400BadRequest(err.Error())
	}
	return huma.Error500InternalServerError(err.Error())
}

// Serve answers requests until ctx ends, which also ends those under way.
func Serve(ctx context.Context, l net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeader, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	parting, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if server.Shutdown(parting) != nil {
		_ = server.Close() // its listener is closed already
	}
	<-failed
	return nil
}

// Mover is what a mover tells of itself.
type Mover interface {
	Status() report.MoverStatus
	Jobs() []report.Job
}

// MoverHandler serves a mover's routes.
func MoverHandler(m Mover, token string) http.Handler {
	api, handler := newAPI("Terrace mover", token)
	route(api, "GET /v1/status", "The mover's totals", func(context.Context, *none) (report.MoverStatus, error) {
		return m.Status(), nil
	})
	route(api, "GET /v1/jobs", "Running and recent jobs", func(context.Context, *none) ([]report.Job, error) {
		return m.Jobs(), nil
	})
	metricsRoute(api, func() (report.MoverStatus, error) { return m.Status(), nil }, moverMetrics)
	return handler
}
