package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/testenv"
)

var newSample = flag.Bool("write-sample", false, "have TestEveryFormatOpens first write the sample of the present format")

const sampleConfig = `data: state
nfs: {listen: "127.0.0.1:0", lease: 2s}
api: {listen: "127.0.0.1:0"}
backup: {to: store, schedule: "@yearly"}
shares: [{name: ai, secure: false, root_squash: false}]
volumes:
  - {name: fast, url: fast, tier: nvme, host: gpu1}
  - {name: store, url: store, tier: nas, host: filer}
  - {name: small, url: small, tier: nas, host: filer, capacity: 64KiB}
  - {name: resting, url: resting, tier: nas, host: filer}
`

// What is too large for the volume small never becomes safe, so what it replaces is kept at any date.
const sampleObjectives = `objectives:
  - {name: plain, path: /ai/plain, place_on: [fast, store]}
  - {name: packed, path: /ai/packed, confine_to: store, pack: true}
  - {name: old, path: /ai/old, place_on: store}
  - {name: rewritten, path: /ai/rewritten, place_on: [fast, small]}
  - {name: newest, path: "/ai/run/step-*", newest: 2, complete_when: .metadata, place_on: [fast, small]}
`

const (
	// sampleSource is an adopted folder. It is not in the sample, since its root and its files are known by their inodes.
	sampleSource = "old"
	unclosedDir  = "unclosed"
	unclosedText = "synced, and never closed"
	keptText     = "the version that was safe"
	deletedText  = "the checkpoint that was deleted"
)

// writeSample leaves two sites by kill -9: one on bbolt, and the same after it has gone on in PostgreSQL.
func writeSample(t *testing.T) {
	archive, err := filepath.Abs(fmt.Sprintf("testdata/format-%d.tar.gz", kv.Format))
	must(t, err)
	if _, err := os.Stat(archive); err == nil {
		t.Fatalf("%s exists, and a released sample must never change", archive)
	}
	const top = "/tmp/terrace-sample" // the volumes' records name it
	must(t, os.Mkdir(top, 0o700))
	defer os.RemoveAll(top)
	s := &sample{t: t, dir: filepath.Join(top, "postgres")}
	must(t, os.Mkdir(s.dir, 0o700))
	s.write("terrace.yaml", sampleConfig)
	s.write("objectives.yaml", sampleObjectives)
	s.serve()
	s.run("mds", "apply", "objectives.yaml")
	c := s.mount()
	s.writeFiles(c)
	s.writeOlderVersions(c)
	s.adoptFolder(c, filepath.Join(top, sampleSource))
	s.administer()
	s.crash(c, "a")
	s.run("cp", "-a", ".", "../bbolt")

	url := testenv.Postgres(t).URL("postgres")
	s.useDatabase(url)
	s.run("mds", "migrate", "postgres")
	s.serve()
	s.run("mds", "tag", "/ai/plain/a", "store=postgres")
	s.crash(s.mount(), "b")
	s.sql(url, `UPDATE terrace.seats SET holder = 'mds1 boot/1/1'`) // in place of this machine
	dump := s.run("pg_dump", "--inserts", "--no-owner", "--schema=terrace", url)
	s.write("dump.sql", regexp.MustCompile(`(?m)^(\\|--).*\n`).ReplaceAllString(dump, "")) // psql's commands, and comments
	s.write("terrace.yaml", sampleConfig)
	s.run("tar", "--format=posix", "--sparse", "--pax-option=delete=atime,delete=ctime", "--owner=0", "--group=0", "--numeric-owner",
		"--exclude=*.migrated-*", "-C", top, "-czf", archive, "bbolt", "postgres")
}

func (s *sample) put(c *nfs4client.Client, name, text string) {
	s.t.Helper()
	must(s.t, c.WriteFile(s.t.Context(), name, []byte(text)))
}

func (s *sample) writeFiles(c *nfs4client.Client) {
	t, ctx := s.t, s.t.Context()
	for _, dir := range []string{"plain", "plain/deep", "packed", "run", "run/step-1", "staged", unclosedDir} {
		must(t, c.Mkdir(ctx, dir, 0o755))
	}
	s.put(c, "plain/a", "alpha")
	s.put(c, "plain/empty", "")
	s.put(c, "plain/deep/größe \xff\n", "a name that is not UTF-8")
	s.put(c, "plain/large", strings.Repeat("more than a megabyte\n", 60_000))
	s.put(c, "staged/input", "for a job")
	for i := range 6 {
		s.put(c, fmt.Sprint("packed/", i), strings.Repeat(fmt.Sprint("member ", i, "\n"), 1+40*i))
	}
	must(t, c.Link(ctx, "plain/a", "plain/deep/also-a"))
	must(t, c.Symlink(ctx, "../a", "plain/deep/to-a"))
	must(t, c.SetAttr(ctx, "plain/large", nfs4client.NewAttrs{UID: new(uint32(1200)), GID: new(uint32(1300))}))
	must(t, c.SetAttr(ctx, "plain/large", nfs4client.NewAttrs{Mode: new(uint32(0o4750)), Mtime: new(time.Unix(1e9, 123456789))}))
	pipe := c.At("plain")
	pipe.Create(nfs4client.CreateArgs{Type: nfs4client.FIFO, Name: "pipe"})
	must(t, c.Do(ctx, pipe))
	xattr := c.At("plain/a")
	xattr.SetXattr(0, "raw", "\x00\xff")
	must(t, c.Do(ctx, xattr))
	s.run("mds", "tag", "/ai/plain", "team=vision")
	s.run("mds", "wait", "/ai/plain", "--timeout", "20s")
	s.run("mds", "wait", "/ai/packed", "--timeout", "20s")
	must(t, c.Remove(ctx, "packed/0")) // a dead member
}

func (s *sample) writeOlderVersions(c *nfs4client.Client) {
	t, ctx, large := s.t, s.t.Context(), strings.Repeat("too large\n", 10_000)
	s.put(c, "rewritten", keptText)
	s.put(c, "run/step-1/model", deletedText)
	s.put(c, "run/step-1/.metadata", "1")
	s.run("mds", "wait", "/ai/rewritten", "--safe", "--timeout", "20s")
	s.run("mds", "wait", "/ai/run/step-1", "--safe", "--timeout", "20s")
	s.put(c, "rewritten", large)
	must(t, c.Mkdir(ctx, "run/step-2", 0o755))
	s.put(c, "run/step-2/model", large)
	s.put(c, "run/step-2/.metadata", "2")
	for _, name := range []string{"run/step-1/model", "run/step-1/.metadata", "run/step-1"} {
		must(t, c.Remove(ctx, name))
	}
}

// adoptFolder leaves a source with a folder, a hard link and a note, whose files all have a copy on store too.
func (s *sample) adoptFolder(c *nfs4client.Client, dir string) {
	s.run("sh", "-ec", `mkdir -p "$0/deep"; cd "$0"; echo adopted >a; ln a deep/also-a; ln -s ../a deep/to-a; echo first >both`, dir)
	s.run("mds", "adopt", dir, "/ai/old", "--tier", "nas", "--host", "nas1", "--exclude", "*.tmp")
	s.put(c, "old/both", "rewritten here")
	s.run("sh", "-c", `echo and there >"$0/both"`, dir)
	s.says("adopt "+dir+" /ai/old", "conflict: /both")
	s.run("mds", "wait", "/ai/old", "--timeout", "20s")
}

func (s *sample) administer() {
	s.run("mds", "stage", "/ai/staged", "--on", "store", "--for", "36000d", "--name", "job-7", "--wait")
	s.run("mds", "volume", "pause", "resting", "--for", "365d")
	s.write("paused-until", regexp.MustCompile(`"paused_until":"(.*?)"`).FindStringSubmatch(s.run("mds", "volume", "list", "--json"))[1])
	s.write("ended.token", s.read("state/admin.token"))
	s.run("mds", "token", "rotate", "admin", "--overlap", "0")
	s.run("mds", "token", "rotate", "read-only")
	s.write("admin.token", s.read("state/admin.token"))
	s.write("read-only.token", s.read("state/read-only.token"))
}

// crash notes what there is, backs it up, and kills the mds while a file is open.
func (s *sample) crash(c *nfs4client.Client, unclosed string) {
	t, ctx := s.t, s.t.Context()
	s.write("expected", strings.Join(s.describe(c, ""), "\n"))
	s.run("mds", "backup")
	must(t, os.RemoveAll(s.path("backup.gz")))
	s.run("mds", "backup", "backup.gz")
	f, err := c.Create(ctx, unclosedDir+"/"+unclosed) // only the log knows of it
	must(t, err)
	must(t, f.WriteAt(ctx, []byte(unclosedText), 0))
	must(t, f.Sync(ctx))
	s.mds.Kill()
	c.Abandon()
}
