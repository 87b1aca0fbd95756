package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/surface"
)

func TestSurface(t *testing.T) {
	surface.Check(t, "mover-commands", surface.Commands(rootCommand()))

	answer := httptest.NewRecorder()
	api.MoverHandler(new(mover.Crew), nil).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/openapi.json", nil))
	surface.Check(t, "mover-routes", surface.Routes(t, answer.Body.Bytes()))
}
