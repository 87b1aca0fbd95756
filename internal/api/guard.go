package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
)

// roleKey names a route's least role, in its operation and so in /openapi.json.
const roleKey = "x-role"

// router is an adapter that notes each route as it is registered.
type router struct {
	huma.Adapter
	mux    *http.ServeMux
	routes map[string]*huma.Operation // by pattern
}

func (rt *router) Handle(op *huma.Operation, handler func(huma.Context)) {
	if strings.HasPrefix(op.Path, "/openapi") { // huma's own
		op.Extensions = map[string]any{roleKey: access.Public}
	}
	rt.routes[op.Method+" "+op.Path] = op
	rt.Adapter.Handle(op, handler)
}

// match returns the route that would answer a request, or nil.
func (rt *router) match(r *http.Request) *huma.Operation {
	_, pattern := rt.mux.Handler(r)
	if op, known := rt.routes[pattern]; known || pattern == "" {
		return op
	}
	return &huma.Operation{} // it was put on the mux itself, with no role
}

// leastRole is the zero Role, which admits nobody, for a route that declares none.
func leastRole(op *huma.Operation) access.Role {
	if op == nil {
		return access.Any // to be told that there is no such route
	}
	role, _ := op.Extensions[roleKey].(access.Role)
	return role
}

// identify returns the role that a token proves, or an error if it cannot tell.
type identify func(ctx context.Context, token string) (access.Role, error)

type callerKey struct{}

// callerOf returns the role that the guard has found. It looks for none on a public route.
func callerOf(ctx context.Context) access.Role {
	role, _ := ctx.Value(callerKey{}).(access.Role)
	return role
}

// guard refuses a request without the route's role before any of its body is read.
func (rt *router) guard(who identify, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		least := leastRole(rt.match(r))
		if least == access.Public {
			next.ServeHTTP(w, r)
			return
		}
		var role access.Role
		var err error
		if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); token != "" && strings.EqualFold(scheme, "Bearer") {
			role, err = who(r.Context(), token)
		}
		switch {
		case err != nil:
			Refuse(w, http.StatusServiceUnavailable, err.Error())
		case role == "":
			w.Header().Set("WWW-Authenticate", "Bearer")
			Refuse(w, http.StatusUnauthorized, "send the contents of admin.token, read-only.token or mover.token as a bearer token")
		case least == "":
			Refuse(w, http.StatusForbidden, "this route declares no role, so no token may use it")
		case !role.May(least):
			Refuse(w, http.StatusForbidden, fmt.Sprintf("this needs the %s token, and was given the %s token", least, role))
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, role)))
		}
	})
}

// handler puts the mds's routes behind their guard.
func (rt *router) handler(opts Options) http.Handler {
	routes := rt.witness(opts.History)
	if opts.Relay != nil {
		routes = opts.Relay(routes)
	}
	return rt.guard(func(_ context.Context, token string) (access.Role, error) { return opts.Tokens.Identify(token), nil }, routes)
}

// Refuse answers with an error, in the form that the routes give theirs.
func Refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.ErrorModel{Title: http.StatusText(status), Status: status, Detail: detail}) // the caller has gone
}
