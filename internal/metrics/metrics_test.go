package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/report"
)

// cluster has a volume on each host. Its movers and files have names that no label may show.
func cluster(hosts ...string) report.Status {
	s := report.Status{BytesAtRisk: 12, OldestAtRisk: &report.Since{Path: "/ai/unbounded", Since: time.Unix(99, 0)}, Warnings: []string{"unbounded"}}
	for i, host := range hosts {
		s.Hosts = append(s.Hosts, report.Host{Name: host, State: report.Up})
		s.Volumes = append(s.Volumes, report.Volume{Name: host, Host: host, Tier: "nvme", State: report.Down, Error: "unbounded", Total: 9, Free: 4})
		s.Movers = append(s.Movers, report.Mover{Name: fmt.Sprint("unbounded", i), Host: "unbounded", Running: 1})
	}
	return s
}

func busyMover() report.MoverStatus {
	return report.MoverStatus{Name: "unbounded", BytesMoved: 4096, LocalVolumes: []string{"unbounded"}, Error: "unbounded"}
}

func scrape(t *testing.T, h http.Handler) string {
	t.Helper()
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if answer.Code != http.StatusOK {
		t.Fatalf("status %d: %s", answer.Code, answer.Body)
	}
	return answer.Body.String()
}

func scrapeMDS(t *testing.T, s report.Status, p Protocols) string {
	t.Helper()
	p.NFS.Observe(uint32(nfs4.OpOpen), uint32(nfs4.ErrIO), 2*time.Millisecond)
	p.NFS3.Count("LOOKUP", "2")
	p.S3.Count("GetObject", "OK")
	return scrape(t, ForMDS(func() (report.Status, error) { return s, nil }, p, busyMover))
}

func series(text string) int { return strings.Count(text, "\n"+prefix) }

func TestValues(t *testing.T) {
	mds, mover := scrapeMDS(t, cluster("gpu1"), NewProtocols()), scrape(t, ForMover(busyMover))
	both := []string{
		"# TYPE terrace_mover_moved_bytes_total counter\nterrace_mover_moved_bytes_total 4096\n", "terrace_mover_connected 0\n",
		"terrace_build_info{version=", "process_resident_memory_bytes", "go_goroutines",
	}
	for text, wanted := range map[string][]string{mover: both, mds: append([]string{
		"terrace_at_risk_bytes 12\n", "terrace_oldest_at_risk_timestamp_seconds 99\n", "terrace_last_backup_timestamp_seconds 0\n",
		`terrace_volume_up{host="gpu1",tier="nvme",volume="gpu1"} 0`, `terrace_volume_free_bytes{host="gpu1",tier="nvme",volume="gpu1"} 4`,
		`terrace_nfs_operation_duration_seconds_bucket{op="OPEN",le="0.001"} 0`, `terrace_nfs_operation_duration_seconds_bucket{op="OPEN",le="0.003"} 1`,
		`terrace_nfs_errors_total{status="5"} 1`, `terrace_nfs_errors_total{status="28"} 0`,
		`terrace_nfs3_requests_total{op="LOOKUP",status="2"} 1`, `terrace_nfs3_requests_total{op="WRITE",status="28"} 0`,
		`terrace_s3_requests_total{op="GetObject",status="OK"} 1`, `terrace_s3_requests_total{op="PutObject",status="InternalError"} 0`,
	}, both...)} {
		if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("against Prometheus's conventions: %v, %v", problems, err)
		}
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("no %q in:\n%s", want, text)
			}
		}
	}
}

func TestLabelsAreBounded(t *testing.T) {
	hosts := []string{"a\"} 1\nterrace_forged 1", `back\slash`, "\xff", "\xfe", "\x00\x1b[2J", "{{.}}"}
	for len(hosts) < 1000 {
		hosts = append(hosts, fmt.Sprint("gpu", len(hosts)))
	}
	p := NewProtocols()
	for op := range uint32(20_000) {
		p.NFS.Observe(op, uint32(nfs4.ErrOpIllegal), time.Millisecond)
	}
	const perHost, perOp = 10, 13
	text := scrapeMDS(t, cluster(hosts...), p)
	want := series(scrapeMDS(t, cluster(), NewProtocols())) + perHost*len(hosts) + perOp*(len(opNames)-1) + 1
	if series(text) != want {
		t.Errorf("%d series, want %d", series(text), want)
	}
	if strings.Contains(text, "unbounded") || strings.Contains(text, "\nterrace_forged") {
		t.Error("a name has become a label, or a metric")
	}
}

func TestAlertsAndManualNameTheMetricsThatExist(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile("../../docs/" + path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	text, rules, manual := scrapeMDS(t, cluster("gpu1"), NewProtocols()), read("examples/alerts.yaml"), read("monitoring.md")
	named := regexp.MustCompile(`terrace_\w+`).FindAllString(rules+manual, -1)
	if len(named) < 15 {
		t.Fatalf("only %q are named", named)
	}
	for _, name := range named {
		if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(text) {
			t.Errorf("there is no metric %s", name)
		}
	}
	for _, found := range regexp.MustCompile(`(?m)^# TYPE terrace_(\w+)`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(manual, "`"+found[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", found[1])
		}
	}
}
