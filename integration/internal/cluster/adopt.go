package cluster

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

// Env returns the variables that an admin's shell has: the configuration, and the credentials for S3.
func (c *Cluster) Env() []string { return append(slices.Clone(c.env), "TERRACE_CONFIG="+c.config) }

// S3Keys returns the credentials of MinIO.
func (c *Cluster) S3Keys() (id, secret string) {
	for _, variable := range c.env {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case "AWS_ACCESS_KEY_ID":
			id = value
		case "AWS_SECRET_ACCESS_KEY":
			secret = value
		}
	}
	return id, secret
}

// Command returns an admin command that has Env and no time limit, for the caller to run.
func (c *Cluster) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(c.Build(t, "./cmd/mds"), args...)
	cmd.Env = c.Env()
	return cmd
}

// Background starts an admin command, whose output goes to a log named after it.
func (c *Cluster) Background(t testing.TB, args ...string) *testenv.Process {
	t.Helper()
	return testenv.StartLogged(t, c.Command(t, args...), c.Path(args[0]+".log"))
}

// Files returns how many files and folders the namespace has on record. It looks into no folder.
func (c *Cluster) Files(t testing.TB) int {
	t.Helper()
	var status struct {
		Files int `json:"files"`
	}
	if err := json.Unmarshal([]byte(c.Get(t, c.API()+"/v1/status")), &status); err != nil {
		t.Fatal(err)
	}
	return status.Files
}
