package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	waitTimeout    = 4 * time.Minute
	commandTimeout = waitTimeout + time.Minute
)

var httpClient = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// MDS runs an admin command and returns its standard output. The command must succeed.
func (c *Cluster) MDS(t testing.TB, args ...string) string {
	t.Helper()
	out, err := c.TryMDS(t, args...)
	if err != nil {
		t.Fatalf("mds %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return out
}

// TryMDS is MDS for a command that may fail. The error wraps an *exec.ExitError and holds the standard error.
func (c *Cluster) TryMDS(t testing.TB, args ...string) (string, error) {
	t.Helper()
	mds := c.Build(t, "./cmd/mds")
	ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, mds, args...)
	cmd.Env = []string{"TERRACE_CONFIG=" + c.config}
	if c.MDSGuest != nil { // The token's file is out of reach.
		cmd.Env = append(cmd.Env, "TERRACE_API="+c.API(), "TERRACE_TOKEN="+c.token)
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return string(out), fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), nil
}

// AdminEnv returns the variables, as a shell takes them, with which commands in a guest reach the mds.
func (c *Cluster) AdminEnv() string { return "TERRACE_API=" + c.API() + " TERRACE_TOKEN=" + c.token }

// Script runs a shell script that calls mds, with more variables, and returns all that it prints.
func (c *Cluster) Script(t testing.TB, path string, env ...string) (string, error) {
	t.Helper()
	bin := t.TempDir()
	if err := os.Symlink(c.Build(t, "./cmd/mds"), filepath.Join(bin, "mds")); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, path)
	cmd.Env = append([]string{"TERRACE_CONFIG=" + c.config, "PATH=" + bin}, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// Job is a copy in a mover's GET /v1/jobs.
type Job struct {
	Path  string `json:"path"`
	From  string `json:"from"`
	To    string `json:"to"`
	State string `json:"state"`
}

// Jobs asks a mover for its recent jobs.
func (c *Cluster) Jobs(t testing.TB, m LocalMover) []Job {
	t.Helper()
	return decode[[]Job](t, c.Get(t, m.API+"/v1/jobs"))
}

// Apply puts objectives in force. Each is a YAML mapping on one line.
func (c *Cluster) Apply(t testing.TB, objectives ...string) {
	t.Helper()
	c.MDS(t, "apply", c.WriteFile(t, "applied.yaml", "objectives: ["+strings.Join(objectives, ", ")+"]\n"))
}

// Wait waits until all under a namespace path is aligned.
func (c *Cluster) Wait(t testing.TB, path string) {
	t.Helper()
	c.MDS(t, "wait", path, "--timeout", waitTimeout.String())
}

// Status is what `mds status` prints.
type Status struct {
	Volumes      []Volume      `json:"volumes"`
	Movers       []MoverStatus `json:"movers"`
	BytesRead    int64         `json:"bytes_read_through_mds"`
	BytesWritten int64         `json:"bytes_written_through_mds"`
	Clients      int           `json:"clients"`
	Grace        bool          `json:"grace"`
}

// Volume is a volume in Status.
type Volume struct {
	Name  string `json:"name"`
	Tier  string `json:"tier"`
	State string `json:"state"`
	Error string `json:"error"`
}

// Volume returns the volume of that name, or the zero Volume.
func (s Status) Volume(name string) Volume {
	if i := slices.IndexFunc(s.Volumes, func(v Volume) bool { return v.Name == name }); i >= 0 {
		return s.Volumes[i]
	}
	return Volume{}
}

// MoverStatus is a mover in Status, or with the counts, its own GET /v1/status.
type MoverStatus struct {
	Name         string   `json:"name"`
	Host         string   `json:"host"`
	LocalVolumes []string `json:"local_volumes"`
	Done         int64    `json:"done"`
	Failed       int64    `json:"failed"`
	BytesMoved   int64    `json:"bytes_moved"`
}

// Status runs `mds status`.
func (c *Cluster) Status(t testing.TB) Status {
	t.Helper()
	return decode[Status](t, c.MDS(t, "status", "--json"))
}

// Poll is Status by REST, which is cheap enough to ask over and over.
func (c *Cluster) Poll(t testing.TB) Status {
	t.Helper()
	return decode[Status](t, c.Get(t, c.API()+"/v1/status"))
}

// Where is what `mds where` prints: Copies for a file, Files and Volumes for a folder.
type Where struct {
	Path    string  `json:"path"`
	Size    int64   `json:"size"`
	Aligned bool    `json:"aligned"`
	Safe    bool    `json:"safe"`
	State   string  `json:"state"`
	Copies  []Copy  `json:"copies"`
	Files   int64   `json:"files"`
	Volumes []Total `json:"volumes"`
}

// Copy is one copy of a file.
type Copy struct {
	Volume string `json:"volume"`
	Tier   string `json:"tier"`
	State  string `json:"state"`
}

// Total is what one volume holds of a folder.
type Total struct {
	Volume string `json:"volume"`
	Tier   string `json:"tier"`
	Files  int64  `json:"files"`
	Bytes  int64  `json:"bytes"`
}

// Current returns the sorted names of the volumes that hold a current copy of the file.
func (w Where) Current() []string {
	var volumes []string
	for _, c := range w.Copies {
		if c.State == "current" {
			volumes = append(volumes, c.Volume)
		}
	}
	slices.Sort(volumes)
	return volumes
}

// Where runs `mds where` on a namespace path.
func (c *Cluster) Where(t testing.TB, path string) Where {
	t.Helper()
	return decode[Where](t, c.MDS(t, "where", path, "--json"))
}

// MoverStatus asks a mover for its status.
func (c *Cluster) MoverStatus(t testing.TB, m Mover) MoverStatus {
	t.Helper()
	return decode[MoverStatus](t, c.Get(t, m.API+"/v1/status"))
}

// Get fetches a URL of the mds or of a mover, with the token.
func (c *Cluster) Get(t testing.TB, url string) string {
	t.Helper()
	body, err := get(url, http.Header{"Authorization": {"Bearer " + c.token}})
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func healthy(api string) bool {
	_, err := get(api+"/healthz", http.Header{})
	return err == nil
}

func get(url string, header http.Header) (string, error) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	req.Header = header
	resp, err := httpClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("GET %s: %s: %s", url, resp.Status, body)
	}
	return string(body), err
}

func decode[T Status | Where | MoverStatus | []Job](t testing.TB, text string) T {
	t.Helper()
	var v T
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return v
}
