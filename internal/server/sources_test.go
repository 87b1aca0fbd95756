package server_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/backup"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// sourced is a cluster with a source called old, whose files the test records by hand.
type sourced struct {
	*cluster
	url, dir string
}

// newSourced adopts a folder, unless it is given the URL of an export.
func newSourced(t *testing.T, export func() string, adjust ...func(*config.Config)) sourced {
	s := sourced{cluster: newCluster(t), dir: t.TempDir()}
	if s.url = s.dir; export != nil {
		s.url = export()
		u, err := url.Parse(s.url)
		s.Must(err)
		s.dir = u.Path
	}
	s.stop()
	s.config.Shares[0].Clients = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	for _, fn := range adjust {
		fn(s.config)
	}
	s.open = func(spec tiers.Spec, marker tiers.Marker) (tiers.Volume, error) {
		if spec.Source != "" {
			return tiers.Open(spec, marker)
		}
		return s.disks.Open(spec, marker)
	}
	s.start()
	s.put("unrelated", "it keeps the source from being empty", 0o644)
	s.Must(s.add(false))
	return s
}

func (s sourced) add(takeOver bool) error {
	_, err := s.mds.Fleet.AddSource(s.t.Context(), fmt.Appendf(nil, "{name: old, url: %q, tier: nas}", s.url), 0, takeOver)
	return err
}

func (s sourced) put(name, text string, mode fs.FileMode) {
	s.Must(errors.Join(os.WriteFile(filepath.Join(s.dir, name), []byte(text), mode), os.Chmod(filepath.Join(s.dir, name), mode)))
}

// record makes a file of the source the current version of /ai/NAME.
func (s sourced) record(name string, links ...string) {
	old := s.Member("old")
	e, err := old.Volume.(source.Source).Lookup(s.t.Context(), name)
	s.Must(err)
	s.Create("/ai/"+name, namespace.Regular)
	s.Change("/ai/"+name, func(tx *namespace.Tx, ino *namespace.Inode) {
		c := tx.AdoptedCopy(namespace.VolumeID(old.ID), e.Handle, namespace.Origin{Path: name, Stamp: e.Stamp})
		for _, link := range links {
			c.Origin.AddLink(link)
		}
		tx.Spare()
		ino.Contents = namespace.Contents{Size: e.Size, Mtime: e.Mtime, Copies: []namespace.Copy{c}}
		ino.Mode, ino.UID, ino.Version = e.Mode, e.UID, ino.Version+1
		ino.Touch(tx.Now)
		ino.MakeDue(tx.Now)
	})
}

func (s sourced) adoptFile(name, text string) {
	s.put(name, text, 0o644)
	s.record(name)
}

func (s sourced) holds(want ...string) {
	s.t.Helper()
	entries, err := os.ReadDir(s.dir)
	s.Must(err)
	var got []string
	for _, e := range entries {
		if text, _ := os.ReadFile(filepath.Join(s.dir, e.Name())); e.Name() != "unrelated" {
			got = append(got, e.Name()+"="+string(text))
		}
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.t.Fatalf("the source holds %q, want %q", got, want)
	}
}

func (s sourced) mount(opts client.Options) *client.Client {
	mount, err := client.Dial(s.t.Context(), s.mds.NFSAddr.String(), "ai", opts)
	s.Must(err)
	s.t.Cleanup(func() { _ = mount.Close() })
	return mount
}

func (s sourced) reads(mount *client.Client, name, want string) {
	s.t.Helper()
	if text, err := mount.ReadFile(name); err != nil || string(text) != want {
		s.t.Fatalf("%s reads %q, want %q: %v", name, text, want, err)
	}
}

func TestASourceIsUsedAndNeverChanged(t *testing.T) {
	s := newSourced(t, nil)
	for _, name := range []string{"cut", "deleted", "edited", "moved", "staged"} {
		s.adoptFile(name, "old")
	}
	s.adoptFile("empty", "")
	s.adoptFile("filled", "")
	s.restart()
	s.apply(`objectives:
  - {name: safe, durability: 6}
  - {name: fast, path: [/ai/staged, /ai/empty], place_on: gpu1}
  - {name: away, path: /ai/moved, exclude_from: old}
  - {name: never, path: /ai/new, place_on: old}`)
	mount := s.mount(client.Options{ThroughServer: true})
	s.reads(mount, "edited", "old")
	for _, name := range []string{"edited", "filled"} {
		file, err := mount.OpenFile(name, os.O_WRONLY, 0)
		s.Must(err)
		_, err = file.Write([]byte("c"))
		s.Must(errors.Join(err, file.Close()))
	}
	s.Must(errors.Join(mount.WriteFile("cut", []byte("x"), 0o644), mount.Remove("deleted"), mount.Close()))
	s.Write("/ai/new", "nas", "new")
	s.settle()

	for name, text := range map[string]string{"edited": "cld", "filled": "c", "cut": "x"} {
		on := s.On("/ai/" + name)
		if s.Expect("/ai/"+name, on, text); !strings.HasSuffix(on, "nas") {
			t.Errorf("%s is on %s", name, on)
		}
	}
	s.Expect("/ai/staged", "gpu1 old", "old")
	s.Expect("/ai/moved", "nas", "old")
	s.Expect("/ai/empty", "old", "")
	if x, err := s.client.Explain(t.Context(), "/ai/new"); err != nil || !strings.Contains(fmt.Sprint(x.Obstacles), "old is adopted") {
		t.Errorf("explained as %+v: %v", x, err)
	}
	if scrub, err := s.client.Scrub(t.Context(), ""); err != nil || len(scrub.Damaged)+len(scrub.Errors) > 0 {
		t.Errorf("scrub: %+v, %v", scrub, err)
	}
	s.sound()
	if _, err := s.client.Replace(t.Context(), "old"); !errors.As(err, new(report.InputError)) {
		t.Errorf("replace: %v", err)
	}
	_, err := s.client.Drain(t.Context(), "old")
	s.Must(err)
	s.await(s.client.Draining, "old")
	s.done(s.client.RemoveVolumes(t.Context(), "old"))
	s.sound()
	s.holds("cut=old", "deleted=old", "edited=old", "empty=", "filled=", "moved=old", "staged=old")
}

func TestATakeOverDeletesWhatHasMovedAway(t *testing.T) {
	s := newSourced(t, nil, func(c *config.Config) { c.Mover.Enabled = false })
	s.adoptFile("before", "1")
	s.Remove("/ai/before")
	s.Must(s.add(true))
	s.restart()
	for _, name := range []string{"again", "stays", "\xff"} {
		s.adoptFile(name, "2")
	}
	s.record("again") // as a scan does, which replaces a copy by another of the same file
	s.adoptFile("empty", "")
	s.put("linked", "3", 0o644)
	s.Must(os.Link(s.dir+"/linked", s.dir+"/link"))
	s.record("linked", "link")

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() {
		_ = mover.New(mover.Options{Coordinator: s.client, Name: "m", Open: s.open, Log: rig.Quiet}).Run(ctx)
	})
	s.apply("objectives: [{name: away, except: [/ai/stays, /ai/again], place_on: nas, exclude_from: old, pack: true}]")
	s.settle()
	s.Expect("/ai/linked", "nas", "3")
	s.Expect("/ai/\xff", "nas", "2")
	s.holds("again=2", "before=1", "stays=2")
	if old := s.status().Volumes[3]; !old.Adopted || !old.TakeOver || old.Copies != 2 || old.Garbage != 0 {
		t.Errorf("the source is %+v", old)
	}
	s.sound()
}

func TestAChangeInASourceIsTakenUpOrFails(t *testing.T) {
	s := newSourced(t, nil)
	s.adoptFile("unheard", "old")
	s.adoptFile("heard", "old")
	s.put("unheard", "newer", 0o644)
	s.put("heard", "newer", 0o644)
	mount := s.mount(client.Options{ThroughServer: true})
	if text, err := mount.ReadFile("unheard"); err == nil || s.On("/ai/unheard") != "old!" {
		t.Errorf("read %q from %s: %v", text, s.On("/ai/unheard"), err)
	}
	s.Member("old").Volume.(source.Source).OnChange(func(_ context.Context, path string, _ uint64) { s.record(path) })
	s.apply("objectives: [{name: fast, path: /ai/heard, place_on: gpu1}]")
	s.settle()
	s.Expect("/ai/heard", "gpu1 old", "newer")
}

func TestAnEmptySourceLosesNothing(t *testing.T) {
	s := newSourced(t, nil)
	s.Must(os.Mkdir(s.dir+"/d", 0o755))
	s.adoptFile("d/f", "old")
	s.Must(os.Remove(s.dir + "/unrelated"))
	away := filepath.Join(t.TempDir(), "d")
	s.Must(os.Rename(s.dir+"/d", away))
	if scrub, err := s.client.Scrub(t.Context(), ""); err != nil || len(scrub.Damaged) > 0 || scrub.Unread != 1 {
		t.Errorf("scrub: %+v, %v", scrub, err)
	}
	testenv.Eventually(t, "the source to be down", func() bool { return strings.Contains(s.status().Volumes[3].Error, "empty") })
	s.Must(os.Rename(away, s.dir+"/d"))
	testenv.Eventually(t, "the source to be up", func() bool { return s.Member("old").Health().Up })
	s.Expect("/ai/d/f", "old", "old")
}

func TestARestoreKeepsASource(t *testing.T) {
	s := newSourced(t, nil, func(c *config.Config) { c.Backup = config.Backup{To: "nas", Schedule: every(t, "@every 24h")} })
	s.adoptFile("same", "old")
	s.adoptFile("changed", "old")
	s.backup()
	s.stop()
	s.put("changed", "newer", 0o644)
	result, err := backup.Restore(t.Context(), backup.RestoreOptions{Config: s.config, Open: s.open})
	if s.start(); err != nil || len(result.Lost) != 1 {
		t.Fatalf("%+v: %v", result, err)
	}
	s.Expect("/ai/same", "old", "old")
	s.Expect("/ai/changed", "old!", "old")
}

func TestOnlyPublicFilesAreReadStraightFromAnExport(t *testing.T) {
	s := newSourced(t, func() string { return testenv.GaneshaSource(t, true) })
	if err := s.add(true); !errors.As(err, new(report.InputError)) {
		t.Errorf("a take-over of a read-only export: %v", err)
	}
	text := strings.Repeat("0123456789", 300_000)
	for _, f := range []struct {
		name        string
		there, here fs.FileMode
		direct      bool
	}{{"public", 0o644, 0o644, true}, {"private", 0o600, 0o644, false}, {"narrowed", 0o644, 0o600, false}} {
		s.put(f.name, text, f.there)
		s.record(f.name)
		s.Change("/ai/"+f.name, func(_ *namespace.Tx, ino *namespace.Inode) { ino.Mode = uint32(f.here) })
		before := s.status().BytesRead
		mount := s.mount(client.Options{})
		s.reads(mount, f.name, text)
		s.Must(mount.Close())
		// A client may read the start of a file along with its OPEN.
		if through := s.status().BytesRead - before; (through < int64(len(text))/2) != f.direct {
			t.Errorf("%s: %d bytes came through the mds", f.name, through)
		}
	}
}

func TestQueuedDeletionsCanBeCalledOff(t *testing.T) {
	s := newSourced(t, nil, func(c *config.Config) { c.DeleteAfter = time.Hour })
	s.Must(s.add(true))
	s.adoptFile("spared", "1")
	s.adoptFile("doomed", "2")
	s.Remove("/ai/spared")
	s.Must(s.mds.Fleet.SetTakeOver(t.Context(), namespace.VolumeID(s.Member("old").ID), false))
	s.Must(s.add(true))
	s.Remove("/ai/doomed")
	s.holds("doomed=2", "spared=1")
	s.done(s.client.RemoveVolumes(t.Context(), "old"))
	s.holds("spared=1")
}

func TestASourceCannotBeAnotherOrHoldTheMetadata(t *testing.T) {
	s := newSourced(t, nil)
	for target, says := range map[string]string{s.dir: "is volume old", s.config.Data: "own folder"} {
		link := filepath.Join(t.TempDir(), "link")
		s.Must(os.Symlink(target, link))
		_, err := s.mds.Fleet.AddSource(t.Context(), fmt.Appendf(nil, "{name: twin, url: %q, tier: nas}", link), 0, false)
		if !errors.As(err, new(report.InputError)) || !strings.Contains(err.Error(), says) {
			t.Errorf("a link to %s: %v", target, err)
		}
	}
}
