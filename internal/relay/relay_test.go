package relay

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

// site is three groups, each with one share of its own name.
type site map[string]*httptest.Server

var names = []string{"main", "east", "west"}

func newSite(t *testing.T, local func(group string, w http.ResponseWriter, r *http.Request)) site {
	s := site{}
	for _, self := range names {
		s[self] = httptest.NewUnstartedServer(Relay{
			Local: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { local(self, w, r) }),
			Groups: func() (groups []report.Group, _ error) {
				for i, name := range names {
					groups = append(groups, report.Group{
						Name: name, API: "http://" + s[name].Listener.Addr().String(), Here: name == self, Shares: []report.Share{{Name: name, ID: uint16(i + 1)}},
					})
				}
				return groups, nil
			},
		})
		t.Cleanup(s[self].Close)
	}
	for _, server := range s {
		server.Start()
	}
	return s
}

func (s site) call(t *testing.T, at, pattern, body string) (code int, text string) {
	t.Helper()
	method, route, _ := strings.Cut(pattern, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, s[at].URL+route, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer theirs")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(answer)
}

func TestRequestReachesItsGroup(t *testing.T) {
	s := newSite(t, func(group string, w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, group, " ", r.Header.Get("Authorization"), " ", r.URL.Query().Get("path"), string(body))
	})
	for _, c := range []struct{ pattern, body, group, echo string }{
		{"GET /v1/where?path=/west/a%26group%3Dmain%FF", "", "west", "/west/a&group=main\xff"},
		{"GET /v1/where?path=//east/../west/", "", "west", "//east/../west/"},
		{"GET /v1/where?path=/western", "", "main", "/western"},
		{"POST /v1/scrub?path=/east", "", "east", "/east"},
		{fmt.Sprint("GET /v1/export/node?id=", uint64(3)<<52|7), "", "west", ""},
		{"POST /v1/stagings", `{"path": "/west/x"}`, "west", ""},
		{"POST /v1/adoptions", `{"path": "\"/west/\\xff\""}`, "west", ""},
		{"POST /v1/stagings", `not JSON`, "main", ""},
		{"PUT /v1/objectives", "objectives: []", "main", ""},
		{"POST /v1/volumes/drain?selector=gpu1", "", "main", ""},
		{"GET /v1/status?group=west", "", "west", ""},
		{"POST /v1/work/lease", "{}", "east", ""},
		{"GET /metrics", "", "east", ""},
	} {
		if _, got := s.call(t, "east", c.pattern, c.body); got != c.group+" Bearer theirs "+c.echo+c.body {
			t.Errorf("%s was answered %q, want it from %s", c.pattern, got, c.group)
		}
	}
	for pattern, want := range map[string]string{"GET /v1/status?group=north": "no group", "GET /v1/backup": "--group"} {
		if code, got := s.call(t, "east", pattern, ""); code != http.StatusBadRequest || !strings.Contains(got, want) {
			t.Errorf("%s was answered %d %s", pattern, code, got)
		}
	}
}

func TestWhatStaysHereNeedsNoListOfGroups(t *testing.T) {
	east := httptest.NewServer(Relay{
		Local: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), Own: "east",
		Groups: func() ([]report.Group, error) { return nil, errors.New("it was asked for") },
	})
	defer east.Close()
	for pattern, want := range map[string]int{
		"POST /v1/work/lease": http.StatusOK, "GET /v1/role": http.StatusOK, "POST /v1/peer?group=east": http.StatusOK,
		"POST /v1/work/lease?group=west": http.StatusInternalServerError, "GET /v1/status": http.StatusInternalServerError,
	} {
		if code, text := (site{"east": east}).call(t, "east", pattern, ""); code != want {
			t.Errorf("%s was answered %d %s", pattern, code, text)
		}
	}
}

func TestRequestIsPassedOnOnlyOnce(t *testing.T) {
	var confused *httptest.Server
	confused = httptest.NewServer(Relay{Groups: func() ([]report.Group, error) {
		return []report.Group{{Name: "main", API: confused.URL}, {Name: "east", Here: true}}, nil
	}})
	defer confused.Close()
	if code, got := (site{"east": confused}).call(t, "east", "PUT /v1/objectives", ""); code != http.StatusBadGateway {
		t.Errorf("answered %d %s", code, got)
	}
}

func TestStatusAddsUpAndNamesWhatIsMissing(t *testing.T) {
	old := time.Unix(1000, 0).UTC()
	s := newSite(t, func(group string, w http.ResponseWriter, _ *http.Request) {
		status := report.Status{
			Files: 1, BytesAtRisk: 10, Backlog: report.Backlog{Overdue: 2}, Warnings: []string{"common"}, LastBackup: &report.Backup{Taken: old},
			Volumes: []report.Volume{{Name: "gpu1", State: report.Up, Bytes: 5, Free: 70}}, Movers: []report.Mover{{Name: "m", Running: 1}},
			OldestAtRisk: &report.Since{Path: group, Since: old.Add(time.Hour)}, Groups: []report.GroupStatus{{Name: group}},
		}
		if group == "east" {
			status.Volumes[0].State, status.Warnings, status.OldestAtRisk.Since, status.LastBackup = report.Down, []string{"common", "own"}, old, nil
		}
		_ = json.NewEncoder(w).Encode(status)
	})
	s["west"].Close()
	var got report.Status
	if _, text := s.call(t, "main", "GET /v1/status", ""); json.Unmarshal([]byte(text), &got) != nil || len(got.Groups) != 3 || len(got.Warnings) != 3 {
		t.Fatal(text)
	}
	if west := got.Groups[2]; !strings.Contains(west.Error, "group west does not answer") || !strings.Contains(got.Warnings[0], "leave out the shares west") {
		t.Errorf("of the group that is away, it says %+v and %q", west, got.Warnings[0])
	}
	got.Groups, got.Warnings = nil, got.Warnings[1:]
	want := report.Status{
		Files: 2, BytesAtRisk: 20, Backlog: report.Backlog{Overdue: 4}, Warnings: []string{"common", "group east: own"},
		Volumes: []report.Volume{{Name: "gpu1", State: report.Down, Bytes: 10, Free: 70}}, Movers: []report.Mover{{Name: "m", Running: 2}},
		OldestAtRisk: &report.Since{Path: "east", Since: old},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestNoVerdictWithoutEveryGroup(t *testing.T) {
	s := newSite(t, func(group string, w http.ResponseWriter, _ *http.Request) {
		if group == "west" { // dies half way
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, `{"sound":`)
			return
		}
		fmt.Fprint(w, `{"sound": true, "fits": true, "files": 3}`)
	})
	var check report.Check
	if _, text := s.call(t, "east", "POST /v1/check", ""); json.Unmarshal([]byte(text), &check) != nil || check.Sound || check.Files != 6 || !strings.Contains(text, "group west") {
		t.Errorf("check: %s", text)
	}
	for _, pattern := range []string{"POST /v1/scrub", "POST /v1/plan", "POST /v1/backup", "GET /v1/stagings/progress?name=a"} {
		if code, text := s.call(t, "east", pattern, ""); code != http.StatusServiceUnavailable || !strings.Contains(text, "group west") {
			t.Errorf("%s: %d %s", pattern, code, text)
		}
	}
}

func TestNameIsLookedForInEveryGroup(t *testing.T) {
	s := newSite(t, func(group string, w http.ResponseWriter, r *http.Request) {
		if name := r.URL.Query().Get("name"); name != "job" || group == "east" {
			api.Refuse(w, http.StatusBadRequest, fmt.Sprintf("no staging is called %s", name))
			return
		}
		fmt.Fprint(w, `{"name": "job", "files": 2, "files_done": 1}`)
	})
	if _, text := s.call(t, "east", "GET /v1/stagings/progress?name=job", ""); !strings.Contains(text, `"files":4,"bytes":0,"files_done":2`) {
		t.Error(text)
	}
	if code, text := s.call(t, "east", "GET /v1/stagings/progress?name=other", ""); code != http.StatusBadRequest || !strings.Contains(text, "called other") {
		t.Error(code, text)
	}
}

func TestPlanWarnsOnlyOfWhatMatchesNowhere(t *testing.T) {
	plan := func(files int64, warnings ...string) report.Plan {
		return report.Plan{
			Fits: true, Objectives: []report.Match{{Name: "a", Files: files}}, Moves: []report.Flow{{From: "x", To: "y", Bytes: 1}}, Warnings: warnings,
		}
	}
	sum := addPlan(plan(0, "a matches no file", "b matches no file"), plan(4, "b matches no file"))
	if !sum.Fits || sum.Objectives[0].Files != 4 || sum.Moves[0].Bytes != 2 || !slices.Equal(sum.Warnings, []string{"b matches no file"}) {
		t.Errorf("%+v", sum)
	}
}
