package main

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/testenv"
)

// unpackSample returns the site "bbolt" or "postgres" of a format's sample.
func unpackSample(t *testing.T, format int, site string) *sample {
	t.Helper()
	archive, err := filepath.Abs(fmt.Sprintf("testdata/format-%d.tar.gz", format))
	must(t, err)
	s := &sample{t: t, dir: t.TempDir()}
	s.run("tar", "--no-same-owner", "--strip-components=1", "-xzf", archive, site)
	return s
}

// loadDump returns the URL of a new database that has the sample's metadata.
func (s *sample) loadDump(server *testenv.PostgresServer) string {
	url := server.NewDatabase(s.t)
	s.sql(url, s.read("dump.sql"))
	s.useDatabase(url)
	return url
}

func (s *sample) sql(url, statements string) string {
	s.t.Helper()
	value, err := testenv.Query(url, statements)
	must(s.t, err)
	return value
}

func TestEveryFormatOpens(t *testing.T) {
	if *newSample && !t.Run("write", writeSample) {
		return
	}
	for format := 1; format <= kv.Format; format++ {
		t.Run(fmt.Sprint("bbolt-", format), func(t *testing.T) {
			t.Parallel()
			unpackSample(t, format, "bbolt").verify("a")
		})
		t.Run(fmt.Sprint("postgres-", format), func(t *testing.T) {
			t.Parallel()
			s := unpackSample(t, format, "postgres")
			s.loadDump(testenv.Postgres(t))
			s.verify("a", "b")
		})
		t.Run(fmt.Sprint("backup-", format), func(t *testing.T) {
			t.Parallel()
			s := unpackSample(t, format, "bbolt")
			s.says("restore --lost "+sampleSource, "from store: .* 0 did not come back")
			s.says("restore backup.gz --lost "+sampleSource, " 0 did not come back")
			s.verify()
		})
	}
}

// verify serves the sample, which has those files that were open at a crash.
func (s *sample) verify(unclosed ...string) {
	s.serve()
	c := s.mount()
	s.verifyFiles(c)
	for _, name := range unclosed {
		s.holds(c, unclosedDir+"/"+name, unclosedText)
	}
	s.verifyTokens()
	s.verifySettings()
	s.verifySource()
	s.says("scrub", ": 0 damaged")

	s.put(c, "plain/new", "written today")
	s.put(c, "packed/3", "a member, written again")
	s.run("mds", "wait", "/ai/plain", "--safe", "--timeout", "1m")
	s.run("mds", "wait", "/ai/packed", "--timeout", "1m")
	s.holds(c, "plain/new", "written today")
	s.holds(c, "packed/3", "a member, written again")
	s.run("mds", "check")

	s.run("mds", "recover", "/ai/run/step-1")
	s.holds(c, "run/step-1/model", deletedText)
	s.run("mds", "volume", "lost", "fast", "--force")
	s.run("mds", "recover", "/ai/rewritten")
	s.holds(c, "rewritten", keptText)
}

func (s *sample) holds(c *nfs4client.Client, name, want string) {
	s.t.Helper()
	if got, err := c.ReadFile(s.t.Context(), name); err != nil || string(got) != want {
		s.t.Errorf("%s reads %.80q, %v; want %q", name, got, err, want)
	}
}

func (s *sample) verifyFiles(c *nfs4client.Client) {
	want := strings.Split(s.read("expected"), "\n")
	for _, line := range want { // by handle, before any name has been looked up
		text, _, _ := strings.Cut(line, " ")
		handle, err := hex.DecodeString(text)
		must(s.t, err)
		at := nfs4client.At(nfs4client.Handle(handle))
		attrs := at.GetAttr()
		if err := c.Do(s.t.Context(), at); err != nil || !strings.Contains(line, fmt.Sprintf(" inode=%d ", attrs.FileID)) {
			s.t.Errorf("the handle of %s gives inode %d, %v", line, attrs.FileID, err)
		}
	}
	if got := s.describe(c, ""); !slices.Equal(got, want) {
		s.t.Errorf("the files are\n%s\nand were\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (s *sample) verifyTokens() {
	for file, want := range map[string]bool{"admin.token": true, "read-only.token": true, "ended.token": false} {
		cmd := s.command("mds", "status")
		cmd.Env = append(cmd.Env, "TERRACE_TOKEN="+strings.TrimSpace(s.read(file)))
		if out, err := cmd.CombinedOutput(); (err == nil) != want {
			s.t.Errorf("with %s: %v\n%s", file, err, out)
		}
	}
}

func (s *sample) verifySettings() {
	s.says("stage --list", `job-7 +/ai/staged +on store`)
	s.says("explain /ai/packed/1", `packed`)
	s.says("history", `(?s)resting.*read-only|read-only.*resting`)
	until, err := time.Parse(time.RFC3339Nano, s.read("paused-until"))
	must(s.t, err)
	if time.Until(until) > time.Hour { // no pause is longer than a year
		s.says("volume list", `resting .*paused`)
	}
}

// verifySource gives the source up, as it is not there. Its records stay, for `mds check` to read.
func (s *sample) verifySource() {
	s.says("adopt --json "+sampleSource, `"path":"/ai/old".*"exclude":\["\*.tmp"\].*"scan":2,.*"folders":2,.*"path":"/both","kind":"conflict"`)
	s.says("where /ai/old/deep/also-a", `store +nas +current`)
	s.says("volume lost "+sampleSource, `That cost 0 files`)
	s.run("mds", "check")
	s.says("adopt", `/ai/old`)
}

const newerFormat = kv.Format + 1

// refuses runs an mds command that must name the newer format, and leave the metadata and the volumes as they are.
func (s *sample) refuses(metadata func() string, args ...string) {
	s.t.Helper()
	state := func() string {
		return metadata() + s.run("sh", "-c", "find state fast store small resting -type f | sort | xargs cksum")
	}
	before := state()
	out, err := s.command("mds", args...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), fmt.Sprintf("has format %d, and this release reads up to", newerFormat)) {
		s.t.Errorf("mds %s: %v\n%s", args, err, out)
	}
	if after := state(); after != before {
		s.t.Errorf("mds %s has changed\n%s\ninto\n%s", args, before, after)
	}
}

func nothingElse() string { return "" }

// upgrade raises the format as a later release would, and then crashes. With a checkpoint, it returns a snapshot.
func (s *sample) upgrade(checkpoint bool) []byte {
	crashed := false
	store, err := kv.OpenBolt(datadir.Database(s.path("state")), kv.BoltOptions{Failpoint: func(step string) error {
		if crashed && step == "checkpoint" {
			return errors.New("power cut")
		}
		return nil
	}})
	must(s.t, err)
	must(s.t, store.Update(func(w kv.Writer) error {
		w.Put(0, []byte("format"), []byte{newerFormat})
		return nil
	}))
	var snapshot bytes.Buffer
	if checkpoint {
		must(s.t, store.Snapshot(&snapshot))
	}
	crashed = true
	must(s.t, store.Close())
	return snapshot.Bytes()
}

func TestNewerFormatInADataFolderIsRefused(t *testing.T) {
	t.Parallel()
	for _, checkpoint := range []bool{false, true} {
		s := unpackSample(t, kv.Format, "bbolt")
		s.upgrade(checkpoint)
		s.refuses(nothingElse, "serve")
	}
}

func TestNewerFormatInABackupIsRefused(t *testing.T) {
	t.Parallel()
	s := unpackSample(t, kv.Format, "bbolt")
	old, err := gzip.NewReader(strings.NewReader(s.read("backup.gz")))
	must(t, err)
	var archive bytes.Buffer
	z := gzip.NewWriter(&archive)
	z.Header = old.Header
	_, err = z.Write(unpackSample(t, kv.Format, "bbolt").upgrade(true))
	must(t, errors.Join(err, z.Close()))
	s.write("newer.gz", archive.String())
	s.refuses(nothingElse, "restore", "newer.gz")
	s.refuses(nothingElse, "export", "/ai", "out", "--from-backup=newer.gz")

	// An older backup on the volume does not take its place.
	backups, err := filepath.Glob(s.path("store/objects/*/8*"))
	if len(backups) < 2 {
		t.Fatalf("the sample's backups are %q, %v", backups, err)
	}
	newest := slices.MaxFunc(backups, func(a, b string) int { return strings.Compare(filepath.Base(a), filepath.Base(b)) })
	must(t, os.WriteFile(newest, archive.Bytes(), 0o600))
	s.refuses(nothingElse, "restore")
}

func TestNewerFormatInPostgresIsRefused(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	s := unpackSample(t, kv.Format, "postgres")
	url := s.loadDump(server)
	rows := func() string {
		return s.sql(url, `SET search_path = terrace; SELECT concat(c, s, (SELECT count(*) FROM records), (SELECT count(*) FROM log)) FROM cluster c, seats s`)
	}

	// The owner upgrades, and then leaves its seat to a standby that was waiting before that.
	s.sql(url, `UPDATE terrace.seats SET lease_ms = 3600000`)
	log := s.start()
	testenv.Eventually(t, "a standby", func() bool { return s.sql(url, `SELECT count(*) FROM terrace.standbys`) != "0" })
	before := s.sql(url, `SELECT epoch FROM terrace.seats`)
	s.sql(url, fmt.Sprintf(`UPDATE terrace.cluster SET format = %d; UPDATE terrace.seats SET holder = ''`, newerFormat))
	testenv.Eventually(t, "the standby to end", s.mds.Exited)
	if text, _ := os.ReadFile(log); !strings.Contains(string(text), "run the release that wrote it") || s.sql(url, `SELECT epoch FROM terrace.seats`) != before {
		t.Errorf("the standby took the seat, or did not say why not:\n%s", text)
	}
	s.refuses(rows, "serve")
	s.refuses(rows, "migrate", "bbolt")
	s.refuses(rows, "restore", "backup.gz")

	from, empty := unpackSample(t, kv.Format, "bbolt"), server.NewDatabase(t)
	from.upgrade(false)
	from.useDatabase(empty)
	from.refuses(nothingElse, "migrate", "postgres")
	if n := s.sql(empty, `SELECT count(*) FROM terrace.records`); n != "0" {
		t.Errorf("%s records were copied", n)
	}
}
