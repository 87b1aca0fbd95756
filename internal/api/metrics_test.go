package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/report"
)

type fixedMover struct{}

func (fixedMover) Status() report.MoverStatus {
	return report.MoverStatus{Running: 2, BytesMoved: 4096}
}
func (fixedMover) Jobs() []report.Job {
	return []report.Job{{Path: "/ai/a", Done: 7, State: "running"}}
}

type fixedMDS struct{}

func (fixedMDS) Status() (report.Status, error) {
	return report.Status{
		BytesAtRisk: 12, Movers: []report.Mover{{Name: "a\"b\nc", Running: 3}},
		Volumes: []report.Volume{{Name: "gpu1", Tier: "nvme", State: report.Down, Total: 9, Free: 4}, {Name: "archive", Tier: "s3", State: report.Up}},
	}, nil
}

func TestMetricsAndProgress(t *testing.T) {
	api, rt := newAPI("Terrace")
	metricsRoute(api, fixedMDS{}.Status, mdsMetrics)
	mds := rt.guard(func(_ context.Context, token string) (access.Role, error) {
		return map[string]access.Role{"secret": access.ReadOnly}[token], nil
	}, rt.mux)
	client, err := NewClient("127.0.0.1:1", "secret")
	if err != nil {
		t.Fatal(err)
	}
	mover := MoverHandler(fixedMover{}, client)
	for _, c := range []struct {
		handler           http.Handler
		path, token, want string
	}{
		{mds, "/metrics", "secret", "terrace_at_risk_bytes 12\n"},
		{mds, "/metrics", "secret", `terrace_volume_state{state="down",tier="nvme",volume="gpu1"} 1`},
		{mds, "/metrics", "secret", `terrace_volume_free_bytes{tier="nvme",volume="gpu1"} 4`},
		{mds, "/metrics", "secret", `terrace_leased_jobs{mover="a\"b\nc"} 3`},
		{mds, "/metrics", "wrong", "Unauthorized"},
		{mover, "/metrics", "secret", "# TYPE terrace_mover_moved_bytes_total counter\nterrace_mover_moved_bytes_total 4096\n"},
		{mover, "/metrics", "secret", "process_resident_memory_bytes"},
		{mover, "/metrics", "", "Unauthorized"},
		{mover, "/v1/jobs", "secret", `"bytes_done":7`},
	} {
		request, answer := httptest.NewRequest(http.MethodGet, c.path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+c.token)
		if c.handler.ServeHTTP(answer, request); !strings.Contains(answer.Body.String(), c.want) {
			t.Errorf("%s lacks %q:\n%s", c.path, c.want, answer.Body)
		}
	}
}
