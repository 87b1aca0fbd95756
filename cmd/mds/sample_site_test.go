package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/testenv"
)

// sample is a folder with a configuration, its data folder and its volumes, on which the real mds is run.
type sample struct {
	t   *testing.T
	dir string
	up  serving
	mds *testenv.Process
}

func (s *sample) path(name string) string { return filepath.Join(s.dir, name) }

func (s *sample) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(s.path(name))
	must(s.t, err)
	return string(text)
}

func (s *sample) write(name, text string) {
	s.t.Helper()
	must(s.t, os.WriteFile(s.path(name), []byte(text), 0o600))
}

func (s *sample) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0", "TERRACE_CONFIG=terrace.yaml", "TERRACE_API=" + s.up.API}
	return cmd
}

func (s *sample) run(program string, args ...string) string {
	s.t.Helper()
	var complaints bytes.Buffer
	cmd := s.command(program, args...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s%s", cmd, err, out, &complaints)
	}
	return string(out)
}

// says runs an mds command, whose output must match.
func (s *sample) says(command, pattern string) {
	s.t.Helper()
	if out := s.run("mds", strings.Fields(command)...); !regexp.MustCompile(pattern).MatchString(out) {
		s.t.Errorf("mds %s does not say %s:\n%s", command, pattern, out)
	}
}

func (s *sample) useDatabase(url string) {
	s.write("terrace.yaml", s.read("terrace.yaml")+fmt.Sprintf("store: %q\n", url))
}

// start returns the path of the log of an mds that may not answer yet.
func (s *sample) start() string {
	log := filepath.Join(s.t.TempDir(), "log")
	s.mds = testenv.StartLogged(s.t, s.command("mds", "serve", "--json"), log)
	return log
}

func (s *sample) serve() {
	s.t.Helper()
	log := s.start()
	testenv.Eventually(s.t, "the mds to answer", func() bool {
		text, _ := os.ReadFile(log)
		if s.mds.Exited() {
			s.t.Fatalf("the mds has ended:\n%s", text)
		}
		return json.Unmarshal(regexp.MustCompile(`(?m)^\{.*`).Find(text), &s.up) == nil
	})
	testenv.Eventually(s.t, "the volumes", func() bool {
		return !slices.ContainsFunc(strings.Split(s.run("mds", "volume", "list"), "\n"), func(line string) bool {
			return strings.Contains(line, " down") && !strings.HasPrefix(line, sampleSource+" ")
		})
	})
}

// mount is as root, which the sample's share believes from any port.
func (s *sample) mount() *nfs4client.Client {
	s.t.Helper()
	config := nfs4client.Config{Addr: s.up.NFS, Owner: "sample " + path.Base(s.t.Name()), Cred: rpc.Cred{Flavor: rpc.AuthSys}}
	c, err := nfs4client.Mount(s.t.Context(), nfs4client.Options{Config: config, Root: "ai", NoDelegations: true})
	must(s.t, err)
	s.t.Cleanup(c.Abandon)
	return c
}

// describe gives a line to each file below a folder, with its handle, attributes and contents.
func (s *sample) describe(c *nfs4client.Client, dir string) (lines []string) {
	ctx := s.t.Context()
	entries, err := c.ReadDir(ctx, dir)
	must(s.t, err)
	for _, e := range entries {
		name := path.Join(dir, e.Name)
		if name == unclosedDir {
			continue
		}
		a, err := c.Stat(ctx, name)
		must(s.t, err)
		line := fmt.Sprintf("%x %q inode=%d type=%d mode=%o owner=%d:%d links=%d device=%d mtime=%d ctime=%d",
			string(a.Handle), name, a.FileID, a.Type, a.Mode, a.UID, a.GID, a.Links, a.Device, a.Mtime.UnixNano(), a.Ctime.UnixNano())
		switch a.Type {
		case nfs4client.Regular:
			data, err := c.ReadFile(ctx, name)
			must(s.t, err)
			line += fmt.Sprintf(" size=%d sha256=%x", a.Size, sha256.Sum256(data)) + s.xattrs(c, name)
		case nfs4client.Symlink:
			target, err := c.ReadLink(ctx, name)
			must(s.t, err)
			line += fmt.Sprintf(" target=%q", target)
		case nfs4client.Dir:
			line += s.xattrs(c, name)
			lines = append(lines, s.describe(c, name)...)
		}
		lines = append(lines, line)
	}
	return lines
}

func (s *sample) xattrs(c *nfs4client.Client, name string) (text string) {
	list := c.At(name)
	page := list.ListXattrs(0, 8<<10)
	must(s.t, c.Do(s.t.Context(), list))
	for _, key := range slices.Sorted(slices.Values(page.Names)) {
		get := c.At(name)
		value := get.GetXattr(key)
		must(s.t, c.Do(s.t.Context(), get))
		text += fmt.Sprintf(" user.%s=%q", key, *value)
	}
	return text
}
