package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/demo"
	"github.com/terracefs/terrace/internal/metastore"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/regroup"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/shards"
	"github.com/terracefs/terrace/internal/surface"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestSurfaceOfCommands(t *testing.T) {
	surface.Check(t, "mds-commands", slices.Concat(
		surface.Commands(rootCommand()),
		// The other commands print a route's answer.
		surface.Output[serving](t, "mds serve"),
		surface.Output[setUp](t, "mds init"),
		surface.Output[demo.Summary](t, "mds demo"),
		surface.Output[report.Restore](t, "mds restore"),
		surface.Output[metastore.Moved](t, "mds migrate"),
		surface.Output[report.Export](t, "mds export"),
		surface.Output[listedCopy](t, "mds export --list"),
		surface.Output[shards.Result](t, "mds pack"),
		surface.Output[benchReport](t, "mds bench"),
		surface.Output[listed](t, "mds ls"),
		surface.Output[treeResult](t, "mds cp"),
		surface.Output[treeResult](t, "mds rm"),
		surface.Output[regroup.Moved](t, "mds migrate share"),
		surface.Output[release](t, "mds version"),
	))
}

func loadText(dir string, text []byte) (*config.Config, error) {
	file := filepath.Join(dir, "terrace.yaml")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		return nil, err
	}
	return config.Load(file)
}

func TestSurfaceOfKeys(t *testing.T) {
	dir := t.TempDir()
	surface.Check(t, "keys", slices.Concat(
		surface.Variables(t),
		surface.Keys("terrace.yaml", func(text []byte) error {
			_, err := loadText(dir, text)
			return err
		}),
		surface.Keys("objectives.yaml", func(text []byte) error {
			_, err := objectives.Parse("objectives.yaml", text)
			return err
		}),
	))
}

func TestSurfaceOfServer(t *testing.T) {
	c, err := loadText(t.TempDir(), []byte(`{data: state, nfs: {listen: "127.0.0.1:0"}, api: {listen: "127.0.0.1:0"},
shares: [{name: ai}], volumes: [{name: fast, url: fast, tier: nvme}]}`))
	must(t, err)
	s, err := server.Start(server.Options{Config: c, Log: rig.Quiet})
	must(t, err)
	defer s.Close()
	get := func(path string) []byte {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.APIAddr.String()+path, nil)
		must(t, err)
		req.Header.Set("Authorization", "Bearer "+s.Token)
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		must(t, err)
		return text
	}
	surface.Check(t, "mds-routes", surface.Routes(t, get("/openapi.json")))

	// Some metrics exist only once there has been a call, and a file is at risk.
	files, err := client.Dial(t.Context(), s.NFSAddr.String(), "ai", client.Options{})
	must(t, err)
	defer files.Close()
	must(t, files.WriteFile("a", []byte("alpha"), 0o600))
	testenv.Eventually(t, "a file at risk on a volume of known size", func() bool {
		status, err := s.Status()
		return err == nil && status.OldestAtRisk != nil && status.Volumes[0].Total > 0
	})
	surface.Check(t, "metrics", surface.Metrics(get("/metrics")))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
