package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
)

func TestARouteWithNoRoleIsRefusedToAll(t *testing.T) {
	api, rt := newAPI("test")
	reached := func(context.Context, *none) (*none, error) {
		t.Error("a route was reached")
		return &none{}, nil
	}
	huma.Get(api, "/v1/forgotten", reached)
	huma.Register(api, operation("root", "GET /v1/misspelt", ""), reached)
	huma.Register(api, operation(access.Server, "GET /v1/servers", ""), reached)
	rt.mux.HandleFunc("GET /v1/behind", func(_ http.ResponseWriter, r *http.Request) { _, _ = reached(r.Context(), nil) })
	handler := rt.guard(func(_ context.Context, token string) (access.Role, error) { return access.Role(token), nil }, rt.mux)
	for _, role := range []access.Role{access.Admin, access.ReadOnly, access.Mover} {
		for _, method := range []string{http.MethodGet, http.MethodHead} {
			for _, path := range []string{"/v1/forgotten", "/v1/misspelt", "/v1/servers", "/v1/%73ervers", "/v1/behind", "/healthz/../v1/servers"} {
				request, answer := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
				request.Header.Set("Authorization", "Bearer "+string(role))
				if handler.ServeHTTP(answer, request); answer.Code != http.StatusForbidden {
					t.Errorf("%s %s as %s: %d", method, path, role, answer.Code)
				}
			}
		}
	}
}
