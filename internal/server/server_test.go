package server_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// cluster is a whole mds on volumes in memory, and a client of its API.
type cluster struct {
	*rig.Rig
	t      *testing.T
	config *config.Config
	disks  rig.Disks
	open   func(tiers.Spec, tiers.Marker) (tiers.Volume, error)
	mds    *server.Server
	client *api.Client
}

func newCluster(t *testing.T, adjust ...func(*config.Config)) *cluster {
	t.Parallel()
	c := &cluster{Rig: &rig.Rig{T: t}, t: t, disks: rig.NewDisks(), config: &config.Config{
		Data: t.TempDir(), NFS: config.NFS{Listen: "127.0.0.1:0", Lease: time.Second}, API: config.API{Listen: "127.0.0.1:0"},
		Mover: config.Mover{Enabled: true}, RepairAfter: time.Hour, Shares: []config.Share{{Name: "ai"}}, Volumes: rig.Specs(),
	}}
	c.open = c.disks.Open
	for _, fn := range adjust {
		fn(c.config)
	}
	c.start()
	t.Cleanup(c.stop)
	return c
}

func (c *cluster) options() server.Options {
	return server.Options{
		Config: c.config, Log: rig.Quiet, Open: c.open, ProbeInterval: 5 * time.Millisecond, ProbeTimeout: time.Minute,
		Bolt:   kv.BoltOptions{Failpoint: func(string) error { return nil }},
		Timing: policies.Timing{Tick: 5 * time.Millisecond, Settle: time.Millisecond, Backoff: time.Millisecond},
	}
}

func (c *cluster) start() {
	c.t.Helper()
	var err error
	c.mds, err = server.Start(c.options())
	c.Must(err)
	c.Namespace, c.Volumes = c.mds.Namespace, c.mds.Volumes
	c.Volumes.Settle(c.t.Context())
	c.client, err = api.NewClient(c.mds.APIAddr.String(), c.mds.Token)
	c.Must(err)
}

func (c *cluster) stop() { c.Must(c.mds.Close()) }

func (c *cluster) apply(text string) {
	c.t.Helper()
	_, err := c.client.Apply(c.t.Context(), "test.yaml", []byte(text))
	c.Must(err)
}

func (c *cluster) settle() {
	c.t.Helper()
	testenv.Eventually(c.t, "the mds to be idle", func() bool { return c.mds.Idle(c.t.Context()) })
}

func (c *cluster) check() report.Check {
	c.t.Helper()
	result, err := c.client.Check(c.t.Context())
	c.Must(err)
	return result
}

func (c *cluster) sound() {
	c.t.Helper()
	if result := c.check(); !result.Sound {
		c.t.Fatalf("check: %q", result.Faults)
	}
}

func (c *cluster) setDown(volume string, down bool) {
	c.t.Helper()
	c.disks[volume].SetDown(down)
	testenv.Eventually(c.t, volume+"'s probe", func() bool { return c.Member(volume).Health().Up != down })
}

func send(t *testing.T, method, url, token, body string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

func TestAPIGuardsAndLimits(t *testing.T) {
	c := newCluster(t)
	if info, err := os.Stat(c.config.TokenPath()); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token's file: %v, %v", info, err)
	}
	token := c.mds.Token
	for _, r := range []struct {
		method, path, token, body string
		status                    int
		says                      string
	}{
		{"GET", "/healthz", "", "", 200, "ok"},
		{"GET", "/openapi.json", "", "", 200, `"/v1/where"`},
		{"GET", "/v1/status", "", "", 401, "admin.token"},
		{"GET", "/v1/status", token[1:], "", 401, "admin.token"},
		{"POST", "/v1/work/lease", "wrong", "{}", 401, "admin.token"},
		{"GET", "/v1/volumes", token, "", 200, `"name":"gpu2"`},
		{"GET", "/v1/objectives", token, "", 200, `"objectives":[]`},
		{"GET", "/v1/where", token, "", 422, "query.path"},
		{"GET", "/v1/where?path=/ai/%00", token, "", 400, "not a valid name"},
		{"GET", "/v1/wait?path=/ai&timeout=2m", token, "", 400, "timeout"},
		{"PUT", "/v1/objectives", token, "objectives: 7", 400, "objectives.yaml:1"},
		{"PUT", "/v1/objectives", token, strings.Repeat("#", 2<<20+1), 413, "too large"},
		{"POST", "/v1/work/lease", token, `{"mover":{"name":"m","host":"h"},"max":9999,"epoch":0}`, 422, "body.max"},
		{"POST", "/v1/work/report", token, `{"id":`, 400, ""},
		{"POST", "/v1/work/report", token, `{"id":7,"checksum":18446744073709551615}`, 200, "unknown"},
	} {
		status, text := send(t, r.method, "http://"+c.mds.APIAddr.String()+r.path, r.token, r.body)
		if status != r.status || !strings.Contains(text, r.says) {
			t.Errorf("%s %s: %d %.300s; want %d and %q", r.method, r.path, status, text, r.status, r.says)
		}
	}
}

func TestPathsHoldAnyBytes(t *testing.T) {
	c := newCluster(t)
	for path, shown := range map[string]string{"/ai/a\n+ %2F&path=x;#é": "/ai/a\n+ %2F&path=x;#é", "/ai/\xff\xfe": `"/ai/\xff\xfe"`} {
		c.Write(path, "gpu1", path)
		if where, err := c.client.Where(t.Context(), path); err != nil || where.Path != shown || where.Size != int64(len(path)) {
			t.Errorf("%q: %+v, %v", path, where, err)
		}
	}
}

func TestSecondServerIsRefused(t *testing.T) {
	c := newCluster(t)
	if _, err := server.Start(c.options()); !errors.Is(err, kv.ErrLocked) {
		t.Errorf("got %v", err)
	}
}

func TestMoverOverRESTRidesOutARestart(t *testing.T) {
	const ip = "127.0.8.1"
	c := newCluster(t, func(c *config.Config) {
		c.Mover.Enabled, c.API.Listen = false, fmt.Sprint(ip, ":", testenv.FreePort(t, ip))
	})
	var putting atomic.Bool
	proceed := make(chan struct{})
	c.disks["nas"].SetHook(func(op string, _ uint64) error {
		if op == "put" && !putting.Swap(true) {
			select {
			case <-proceed:
			case <-t.Context().Done():
			}
		}
		return nil
	})
	m := mover.New(mover.Options{
		Coordinator: c.client, Name: "m1", Log: rig.Quiet, Open: c.disks.Open,
		OpenLocal: func(spec tiers.Spec, _ tiers.Marker) (tiers.Volume, bool) {
			return c.disks[spec.Name], spec.Name == "gpu1"
		},
	})
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(t.Context()) })
	t.Cleanup(running.Wait)

	// The first copy lands only after the next mds has abandoned its target, and deleted that.
	c.apply("objectives: [{name: a, confine_to: nas}]")
	c.Write("/ai/a", "gpu1", "bytes")
	testenv.Eventually(t, "the copy to begin", putting.Load)
	c.stop()
	c.start()
	c.settle()
	close(proceed)
	testenv.Eventually(t, "both jobs to end", func() bool { return m.Status().Done == 1 && m.Status().Failed == 1 })
	c.Expect("/ai/a", "nas", "bytes")
	c.sound()
	sum, err := tiers.Sum(t.Context(), c.disks["nas"], tiers.Object{ID: c.Copy("/ai/a", "nas").Object}, 5)
	if got := c.Inode("/ai/a").Checksum; got != uint64(sum) {
		t.Errorf("the checksum arrived as %x, want %x (%v)", got, sum, err)
	}

	if status, err := c.client.Status(t.Context()); err != nil || fmt.Sprint(status.Movers[0].Name, status.Movers[0].LocalVolumes) != "m1[gpu1]" {
		t.Errorf("status: %+v, %v", status, err)
	}
	routes := httptest.NewServer(api.MoverHandler(m, c.client))
	defer routes.Close()
	for path, want := range map[string]string{"/v1/status": `"bytes_moved":5`, "/v1/jobs": `"path":"/ai/a","from":"gpu1","to":"nas"`} {
		if _, text := send(t, "GET", routes.URL+path, c.mds.Token, ""); !strings.Contains(text, want) {
			t.Errorf("%s: %s", path, text)
		}
	}
}

func TestCheckNamesWhatIsWrong(t *testing.T) {
	c := newCluster(t)
	c.Write("/ai/missing", "gpu1", "bytes")
	c.Write("/ai/away", "gpu2", "bytes")
	c.Must(c.disks["gpu1"].Remove(t.Context(), c.Copy("/ai/missing", "gpu1").Object))
	c.Must(c.disks["nas"].Put(t.Context(), 7, strings.NewReader("x"), 1))
	c.disks["gpu2"].SetDown(true)
	result := c.check()
	if result.Sound || len(result.Faults) != 3 {
		t.Fatalf("faults: %q", result.Faults)
	}
	for i, want := range []string{"/ai/missing: its copy on gpu1", "volume gpu2 could not be checked", "volume nas: object 0000000000000007"} {
		if !strings.HasPrefix(result.Faults[i], want) {
			t.Errorf("fault %q, want %q", result.Faults[i], want)
		}
	}
}
