package export_test

import (
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/export"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
)

// fixture is a namespace on volumes in memory, and a folder that does not exist yet.
type fixture struct {
	*rig.Rig
	t     *testing.T
	disks rig.Disks
	from  export.Source
	dir   string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Rig: rig.New(t, nil), t: t, disks: rig.NewDisks(), dir: filepath.Join(t.TempDir(), "out")}
	f.Attach(f.disks, rig.Specs()...)
	f.from = &export.Store{Namespace: f.Namespace, Volumes: f.Volumes}
	return f
}

func (f *fixture) options(name string) export.Options {
	return export.Options{From: f.from, Path: name, Dir: f.dir, Parallel: 4}
}

func (f *fixture) export(name string) report.Export {
	f.t.Helper()
	e, err := export.Prepare(f.t.Context(), f.options(name))
	f.Must(err)
	return e.Run(f.t.Context())
}

func (f *fixture) add(name string, spec namespace.NewFile) {
	f.t.Helper()
	dir := f.Create(path.Dir(name), namespace.Dir)
	f.Must(f.Namespace.Update(dir.Share(), func(tx *namespace.Tx) error {
		_, _, err := tx.Create(namespace.Cred{}, dir, path.Base(name), spec)
		return err
	}))
}

func (f *fixture) link(old, name string) {
	f.t.Helper()
	id, dir := f.Inode(old).ID, f.Create(path.Dir(name), namespace.Dir)
	f.Must(f.Namespace.Update(dir.Share(), func(tx *namespace.Tx) error {
		_, err := tx.Link(namespace.Cred{}, id, dir, path.Base(name))
		return err
	}))
}

func (f *fixture) own(name string, uid, gid, mode uint32) {
	f.t.Helper()
	f.Change(name, func(_ *namespace.Tx, ino *namespace.Inode) { ino.UID, ino.GID, ino.Mode = uid, gid, mode })
}

// protect writes a file on gpu1, and has it copied to nas as a mover would.
func (f *fixture) protect(name, text string) {
	f.t.Helper()
	f.Write(name, "gpu1", text)
	second := namespace.Copy{Volume: namespace.VolumeID(f.Member("nas").ID)}
	f.Change(name, func(tx *namespace.Tx, _ *namespace.Inode) { second.Object = tx.Reserve(second.Volume, 1)[0] })
	sum, err := tiers.Copy(f.t.Context(), tiers.Transfer{
		From: f.disks["gpu1"], Source: stored.Object(f.Copy(name, "gpu1")), To: f.disks["nas"], Target: second.Object, Size: int64(len(text)),
	})
	f.Must(err)
	f.Change(name, func(_ *namespace.Tx, ino *namespace.Inode) {
		ino.Copies, ino.Checksum = append(ino.Copies, second), uint64(sum)
	})
}

func (f *fixture) wantText(name, want string) {
	f.t.Helper()
	if got, err := os.ReadFile(filepath.Join(f.dir, name)); err != nil || string(got) != want {
		f.t.Errorf("%q holds %.40q (%v), want %.40q", name, got, err, want)
	}
}

func (f *fixture) wantNames(want ...string) {
	f.t.Helper()
	entries, err := os.ReadDir(f.dir)
	f.Must(err)
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if strings.Join(got, "/") != strings.Join(want, "/") {
		f.t.Errorf("the folder holds %q, want %q", got, want)
	}
}

// wantFailures takes a path and a part of its error for each failure.
func (f *fixture) wantFailures(r report.Export, want ...string) {
	f.t.Helper()
	ok := r.Stopped == "" && int(r.Failed) == len(want)/2 && len(r.Failures) == len(want)/2
	for i := 0; ok && i < len(r.Failures); i++ {
		ok = r.Failures[i].Path == want[2*i] && strings.Contains(r.Failures[i].Error, want[2*i+1])
	}
	if !ok {
		f.t.Errorf("got %+v, want the failures %q", r, want)
	}
}

// meddler is a Source that lets a test act after each read, or change a listing.
type meddler struct {
	export.Source
	afterRead func()
	listed    func(*report.Node)
}

func (m meddler) Read(ctx context.Context, w io.Writer, f report.Node, copyID uint64) error {
	if m.afterRead != nil {
		defer m.afterRead()
	}
	return m.Source.Read(ctx, w, f, copyID)
}

func (m meddler) Entries(ctx context.Context, folder, after uint64) ([]report.Node, error) {
	nodes, err := m.Source.Entries(ctx, folder, after)
	for i := 0; m.listed != nil && i < len(nodes); i++ {
		m.listed(&nodes[i])
	}
	return nodes, err
}
