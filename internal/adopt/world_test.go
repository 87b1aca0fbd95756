package adopt_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// world is a whole mds, and a source called old that appears at /ai/old.
type world struct {
	*rig.Rig
	t      *testing.T
	opts   server.Options
	mds    *server.Server
	admin  *api.Client
	mount  *client.Client
	dir    string // of the source
	volume string // as an item of the configuration
	// tamper, if set before the source is opened, can change what a listing returns.
	tamper atomic.Pointer[tamperer]
	// clock dates each write to the source, so that none depends on how fine the file system's own is.
	clock time.Time
}

type tamperer func(ctx context.Context, path string, page *source.Page) error

func newWorld(t *testing.T, adjust ...func(*server.Options)) *world {
	w := &world{Rig: &rig.Rig{T: t}, t: t, dir: t.TempDir(), clock: time.Unix(1e9, 123)}
	w.volume = fmt.Sprintf(`{"name": "old", "url": %q, "tier": "nas"}`, w.dir)
	disks := rig.NewDisks()
	w.opts = server.Options{
		Config: &config.Config{
			Data: t.TempDir(), NFS: config.NFS{Listen: "127.0.0.1:0", Lease: 10 * time.Second}, API: config.API{Listen: "127.0.0.1:0"},
			Mover: config.Mover{Enabled: true}, RepairAfter: time.Hour, Shares: []config.Share{{Name: "ai"}}, Volumes: rig.Specs(),
		},
		Log: rig.Quiet, ProbeInterval: 50 * time.Millisecond, ProbeTimeout: time.Minute, Bolt: kv.BoltOptions{Failpoint: func(string) error { return nil }},
		Timing: policies.Timing{Tick: 20 * time.Millisecond, Settle: time.Millisecond, Backoff: time.Millisecond},
		Open: func(spec tiers.Spec, marker tiers.Marker) (tiers.Volume, error) {
			if spec.Source == "" {
				return disks.Open(spec, marker)
			}
			v, err := tiers.Open(spec, marker)
			if err == nil && w.tamper.Load() != nil {
				v = tampered{v, v.(source.Tree), w}
			}
			return v, err
		},
	}
	for _, fn := range adjust {
		fn(&w.opts)
	}
	w.start()
	t.Cleanup(func() { w.Must(w.stop()) })
	return w
}

// onEachTree runs a test on a folder and on an export.
func onEachTree(t *testing.T, test func(*testing.T, *world), adjust ...func(*server.Options)) {
	t.Parallel()
	t.Run("folder", func(t *testing.T) { test(t, newWorld(t, adjust...)) })
	t.Run("export", func(t *testing.T) {
		export := testenv.GaneshaSource(t, true)
		w := newWorld(t, adjust...)
		u, err := url.Parse(export)
		w.Must(err)
		w.dir, w.volume = u.Path, fmt.Sprintf(`{"name": "old", "url": %q, "tier": "nas"}`, export)
		test(t, w)
	})
}

type tampered struct {
	tiers.Volume
	source.Tree
	w *world
}

func (v tampered) ListFolder(ctx context.Context, dir source.Entry, cursor string) (source.Page, error) {
	page, err := v.Tree.ListFolder(ctx, dir, cursor)
	if err == nil {
		err = (*v.w.tamper.Load())(ctx, dir.Path, &page)
	}
	return page, err
}

func (w *world) setTamper(fn tamperer) { w.tamper.Store(&fn) }

func honest(context.Context, string, *source.Page) error { return nil }

func (w *world) start() {
	w.t.Helper()
	var err error
	w.mds, err = server.Start(w.opts)
	w.Must(err)
	w.Namespace, w.Volumes = w.mds.Namespace, w.mds.Volumes
	w.Volumes.Settle(w.t.Context())
	w.admin, err = api.NewClient(w.mds.APIAddr.String(), w.mds.Token)
	w.Must(err)
}

func (w *world) stop() error {
	if w.mount != nil {
		_ = w.mount.Close()
		w.mount = nil
	}
	return w.mds.Close()
}

func (w *world) nfs() *client.Client {
	if w.mount == nil {
		var err error
		w.mount, err = client.Dial(w.t.Context(), w.mds.NFSAddr.String(), "ai", client.Options{ThroughServer: true, Connections: 1})
		w.Must(err)
	}
	return w.mount
}

func (w *world) at(name string) string { return filepath.Join(w.dir, name) }

// put writes files in the source, each given as NAME=TEXT.
func (w *world) put(files ...string) {
	w.t.Helper()
	for _, file := range files {
		name, text, _ := strings.Cut(file, "=")
		w.clock = w.clock.Add(time.Second)
		w.Must(os.MkdirAll(filepath.Dir(w.at(name)), 0o755))
		w.Must(errors.Join(os.WriteFile(w.at(name), []byte(text), 0o644), os.Chtimes(w.at(name), w.clock, w.clock)))
	}
}

func (w *world) all(errs ...error) {
	w.t.Helper()
	w.Must(errors.Join(errs...))
}

func (w *world) request(req report.AdoptRequest) (report.Adoption, error) {
	if req.Volume = []byte(w.volume); req.Path == "" {
		req.Path = "/ai/old"
	}
	return w.admin.Adopt(w.t.Context(), req)
}

func (w *world) begin(req report.AdoptRequest) report.Adoption {
	w.t.Helper()
	r, err := w.request(req)
	w.Must(err)
	return r
}

func (w *world) await(what string, cond func(report.Adoption) bool) (r report.Adoption) {
	w.t.Helper()
	testenv.Eventually(w.t, what, func() bool {
		var err error
		r, err = w.admin.Adoption(w.t.Context(), "old", false)
		w.Must(err)
		return cond(r)
	})
	return r
}

func (w *world) scanned() report.Adoption {
	w.t.Helper()
	r := w.await("the scan to end", func(r report.Adoption) bool { return !r.Ended.IsZero() })
	w.Must(w.Namespace.View(w.Inode("/ai").ID.Share(), func(v *namespace.View) error {
		v.Check(func(fault string) { w.t.Error(fault) })
		return nil
	}))
	if r.Listed != r.Folders {
		w.t.Errorf("the scan ended after %d of %d folders", r.Listed, r.Folders)
	}
	return r
}

func (w *world) scan() report.Adoption {
	w.t.Helper()
	w.begin(report.AdoptRequest{})
	return w.scanned()
}

func (w *world) apply(objective string) {
	w.t.Helper()
	_, err := w.admin.Apply(w.t.Context(), "test.yaml", []byte("objectives: ["+objective+"]"))
	w.Must(err)
}

func (w *world) align(path string) {
	w.t.Helper()
	if outcome, err := w.mds.Wait(w.t.Context(), path, false, time.Minute); err != nil || !outcome.Met {
		w.t.Fatalf("%+v, %v", outcome, err)
	}
}

// contents lists a tree: a file as NAME=TEXT, a symlink as NAME>TARGET, and an empty folder as NAME/.
func (w *world) contents(tree fs.FS, top string) (list []string) {
	w.t.Helper()
	w.Must(fs.WalkDir(tree, top, func(name string, e fs.DirEntry, err error) error {
		if err != nil || name == top {
			return err
		}
		shown := strings.TrimPrefix(name, top+"/")
		switch e.Type() {
		case fs.ModeDir:
			if entries, _ := fs.ReadDir(tree, name); len(entries) == 0 {
				list = append(list, shown+"/")
			}
		case fs.ModeSymlink:
			target, err := fs.ReadLink(tree, name)
			list = append(list, shown+">"+target)
			return err
		default:
			text, err := fs.ReadFile(tree, name)
			list = append(list, shown+"="+string(text))
			return err
		}
		return nil
	}))
	return list
}

func (w *world) shows(want ...string) {
	w.t.Helper()
	w.same("the tree", w.contents(w.nfs(), "old"), want)
}

func (w *world) mirrors() {
	w.t.Helper()
	w.shows(w.contents(os.DirFS(w.dir), ".")...)
}

func (w *world) same(what string, got, want []string) {
	w.t.Helper()
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.t.Fatalf("%s:\n got %q\nwant %q", what, got, want)
	}
}

// noted checks a scan's notes, each as KIND PATH. Whether it warns depends on the server.
func (w *world) noted(r report.Adoption, want ...string) {
	w.t.Helper()
	var got []string
	for _, n := range r.Notes {
		if n.Kind != report.NoteWarning {
			got = append(got, n.Kind+" "+n.Path)
		}
	}
	w.same(fmt.Sprint("the notes ", r.Notes), got, want)
}

func (w *world) counted(r report.Adoption, added, changed, removed int64) {
	w.t.Helper()
	if r.Added != added || r.Changed != changed || r.Removed != removed {
		w.t.Fatalf("%d added, %d changed and %d removed; want %d, %d and %d", r.Added, r.Changed, r.Removed, added, changed, removed)
	}
}
