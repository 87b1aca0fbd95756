package server_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/certs"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

func (c *cluster) inData(name string) string {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(c.config.Data, name))
	c.Must(err)
	return strings.TrimSpace(string(text))
}

// tokens has every role's, and two that prove nothing.
func (c *cluster) tokens() map[string]string {
	return map[string]string{
		"admin": c.inData("admin.token"), "read-only": c.inData("read-only.token"), "mover": c.inData("mover.token"),
		"server": access.ServerToken(c.inData("server.secret")), "none": "", "the bare secret": c.inData("server.secret"),
	}
}

// admitted says who may use a route, by the role that the manual gives it.
var admitted = map[string][]string{
	"public": {"admin", "read-only", "mover", "server", "none", "the bare secret"}, "any": {"admin", "read-only", "mover", "server"},
	"read-only": {"admin", "read-only", "server"}, "mover": {"admin", "mover", "server"}, "admin": {"admin"}, "server": {"server"},
}

// documentedRoutes reads the role of each route, such as "GET /v1/status", from the manual's tables.
func documentedRoutes(t *testing.T) map[string]string {
	manual, err := os.ReadFile("../../docs/api.md")
	if err != nil {
		t.Fatal(err)
	}
	roles := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]+) ([^|]+) \\| ([a-z-]+) \\|").FindAllStringSubmatch(string(manual), -1) {
		for _, path := range regexp.MustCompile("/[^`]*").FindAllString(row[2], -1) {
			roles[row[1]+" "+path] = row[3]
		}
	}
	return roles
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	c := newCluster(t)
	base, roles, tokens := "http://"+c.mds.APIAddr.String(), documentedRoutes(t), c.tokens()
	var described struct {
		Paths map[string]map[string]struct {
			Role string `json:"x-role"`
		}
	}
	_, text := send(t, "GET", base+"/openapi.json", "", "")
	if c.Must(json.Unmarshal([]byte(text), &described)); len(described.Paths) < 30 {
		t.Fatalf("only %d paths are described", len(described.Paths))
	}
	for path, methods := range described.Paths {
		for method, op := range methods {
			if route := strings.ToUpper(method) + " " + path; roles[route] != op.Role || op.Role == "" {
				t.Errorf("%s needs the role %q, and docs/api.md says %q", route, op.Role, roles[route])
			}
		}
	}
	for route, least := range roles {
		method, path, _ := strings.Cut(route, " ")
		for who, token := range tokens {
			status, answer := send(t, method, base+path, token, "")
			want := http.StatusForbidden
			switch {
			case slices.Contains(admitted[least], who):
				if want = status; status > http.StatusBadRequest && status <= http.StatusMethodNotAllowed {
					want = http.StatusOK
				}
			case !slices.Contains(admitted["any"], who):
				want = http.StatusUnauthorized
			}
			if status != want {
				t.Errorf("%s as %s: %d, want %d: %.200s", route, who, status, want, answer)
			}
			for owner, secret := range tokens {
				if secret != "" && strings.Contains(answer, secret) {
					t.Errorf("%s shows %s the token of %s", route, who, owner)
				}
			}
		}
	}
}

func TestReadOnlySeesNoContents(t *testing.T) {
	c := newCluster(t)
	c.Write("/ai/a", "gpu1", "MARKED contents")
	held := c.Copy("/ai/a", "gpu1")
	query := fmt.Sprintf("?path=/ai/a&id=%d&copy=%d&size=%d&safe=false", c.Inode("/ai/a").ID, held.Object, len("MARKED contents"))
	for route := range documentedRoutes(t) {
		method, path, _ := strings.Cut(route, " ")
		for _, who := range []string{"read-only", "mover"} {
			if _, answer := send(t, method, "http://"+c.mds.APIAddr.String()+path+query, c.tokens()[who], ""); strings.Contains(answer, "MARKED") {
				t.Errorf("%s shows %s a file's contents", route, who)
			}
		}
	}
	if _, answer := send(t, "GET", "http://"+c.mds.APIAddr.String()+"/v1/export/bytes"+query, c.mds.Token, ""); answer != "MARKED contents" {
		t.Errorf("the same query gives an admin %q", answer)
	}
}

func TestAMoverWorksOnThroughRotations(t *testing.T) {
	c := newCluster(t, func(c *config.Config) { c.Mover.Enabled = false })
	c.apply("objectives: [{name: all, place_on: nas}]")
	file := filepath.Join(t.TempDir(), "mover.token")
	deliver := func() { c.Must(os.WriteFile(file, []byte(c.inData("mover.token")), 0o600)) }
	deliver()
	credential, err := access.FromFile(file)
	c.Must(err)
	client, err := api.Connect(c.mds.APIAddr.String(), credential, certs.Trust{})
	c.Must(err)
	m := mover.New(mover.Options{
		Coordinator: client, Log: rig.Quiet, Open: c.disks.Open, OpenLocal: func(tiers.Spec, tiers.Marker) (tiers.Volume, bool) { return nil, false },
	})
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- m.Run(ctx) }()
	copies := func(path string) {
		t.Helper()
		done := m.Status().Done
		c.Write(path, "gpu1", "bytes")
		testenv.Eventually(t, "a copy of "+path, func() bool { return m.Status().Done > done })
	}
	rotate := func(overlap string) {
		_, err := c.client.RotateToken(t.Context(), access.Mover, overlap)
		c.Must(err)
	}

	first := c.inData("mover.token")
	rotate("1h")
	copies("/ai/in-the-overlap")
	deliver()
	_, err = c.client.RevokeTokens(t.Context(), access.Mover)
	c.Must(err)
	copies("/ai/after-it")
	if status := m.Status(); status.Failed > 0 || status.Error != "" {
		t.Errorf("the rotation was felt: %+v", status)
	}
	stale, err := api.NewClient(c.mds.APIAddr.String(), first)
	c.Must(err)
	if _, err := stale.Volumes(t.Context()); !errors.Is(err, job.ErrDenied) {
		t.Errorf("with the first token: %v", err)
	}

	rotate("0")
	if _, err := client.Volumes(t.Context()); err == nil || errors.Is(err, job.ErrDenied) {
		t.Errorf("an ended token in a file should be a passing failure: %v", err)
	}
	deliver()
	copies("/ai/after-a-leak")
	stop()
	c.Must(<-ended)

	routes := httptest.NewServer(api.MoverHandler(m, client))
	defer routes.Close()
	for who, token := range c.tokens() {
		want := map[bool]int{true: http.StatusOK, false: http.StatusUnauthorized}[slices.Contains(admitted["any"], who)]
		if status, _ := send(t, "GET", routes.URL+"/metrics", token, ""); status != want {
			t.Errorf("the mover's metrics as %s: %d, want %d", who, status, want)
		}
	}
}

func TestABackupHoldsNoTokenAndBringsNoneBack(t *testing.T) {
	c := newBackedUpCluster(t)
	leaked, err := c.client.RotateToken(t.Context(), access.ReadOnly, "1h")
	c.Must(err)
	c.backup()
	archive, err := c.client.Snapshot(t.Context())
	c.Must(err)
	defer archive.Close()
	unpacked, err := gzip.NewReader(archive)
	c.Must(err)
	all, err := io.ReadAll(unpacked)
	if c.Must(err); !bytes.Contains(all, []byte(access.Setting)) {
		t.Fatal("the backup cannot be searched")
	}
	for who, token := range c.tokens() {
		if token != "" && bytes.Contains(all, []byte(token)) {
			t.Errorf("the backup holds the token of %s", who)
		}
	}

	present, err := c.client.RotateToken(t.Context(), access.ReadOnly, "0")
	c.Must(err)
	c.stop()
	_, err = c.restore()
	c.Must(err)
	c.start()
	for token, want := range map[string]int{leaked.Token: http.StatusUnauthorized, present.Token: http.StatusOK} {
		if status, _ := send(t, "GET", "http://"+c.mds.APIAddr.String()+"/v1/status", token, ""); status != want {
			t.Errorf("after the restore: %d, want %d", status, want)
		}
	}
}
