// Package rig gives tests a namespace on volumes in memory, and changes files as the NFS server does.
package rig

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

// Quiet is a log that goes nowhere.
var Quiet = slog.New(slog.DiscardHandler)

// Specs describes two NVMe hosts and a NAS: gpu1, gpu2 and nas.
func Specs() []tiers.Spec {
	return []tiers.Spec{
		{Name: "gpu1", URL: "nfs://gpu1.invalid/nvme", Host: "gpu1", Tier: tiers.NVMe},
		{Name: "gpu2", URL: "nfs://gpu2.invalid/nvme", Host: "gpu2", Tier: tiers.NVMe},
		{Name: "nas", URL: "nfs://nas.invalid/vol", Host: "nas", Tier: tiers.NAS},
	}
}

// Disks are volumes in memory, by name.
type Disks map[string]*memvol.Volume

// NewDisks returns a disk for each of Specs.
func NewDisks() Disks {
	disks := make(Disks)
	for _, spec := range Specs() {
		disks[spec.Name] = memvol.New()
	}
	return disks
}

// Open stands in for tiers.Open.
func (d Disks) Open(spec tiers.Spec, _ tiers.Marker) (tiers.Volume, error) { return d[spec.Name], nil }

// Rig acts on a namespace and its volumes. Paths start with their share.
type Rig struct {
	T         testing.TB
	Namespace *namespace.Namespace
	Volumes   *tiers.Set
}

// New makes a namespace with the share /ai, whose store syncs nothing. Attach gives it volumes.
func New(t testing.TB, failpoint func(step string) error) *Rig {
	t.Helper()
	if failpoint == nil {
		failpoint = func(string) error { return nil }
	}
	r := &Rig{T: t}
	store, err := kv.OpenBolt(filepath.Join(t.TempDir(), "metadata.db"), kv.BoltOptions{Failpoint: failpoint})
	r.Must(err)
	t.Cleanup(func() { r.Must(store.Close()) })
	r.Namespace, err = namespace.Open(store, time.Now)
	r.Must(err)
	_, err = r.Namespace.AddShare("ai")
	r.Must(err)
	return r
}

// Attach replaces Volumes, and waits for their first probes.
func (r *Rig) Attach(disks Disks, specs ...tiers.Spec) {
	r.T.Helper()
	if r.Volumes != nil {
		r.Volumes.Close()
	}
	r.Volumes = tiers.NewSet(tiers.SetOptions{Interval: 5 * time.Millisecond, Timeout: time.Minute, Log: Quiet})
	r.T.Cleanup(r.Volumes.Close)
	for _, spec := range specs {
		records, err := r.Namespace.AddVolumes(spec.Name)
		r.Must(err)
		r.Volumes.Add(uint32(records[0].ID), spec, disks[spec.Name], false)
	}
	r.Volumes.Settle(context.Background())
}

// Must fails the test on an error.
func (r *Rig) Must(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

// Member finds a volume.
func (r *Rig) Member(name string) *tiers.Member {
	all := r.Volumes.All()
	return all[slices.IndexFunc(all, func(m *tiers.Member) bool { return m.Spec.Name == name })]
}

// Inode reads a file.
func (r *Rig) Inode(name string) *namespace.Inode {
	r.T.Helper()
	f, err := tree.Find(r.Namespace, name)
	r.Must(err)
	return f.Inode
}

// Change changes a file's record.
func (r *Rig) Change(name string, fn func(*namespace.Tx, *namespace.Inode)) {
	r.T.Helper()
	_, err := r.Namespace.Change(r.Inode(name).ID, func(tx *namespace.Tx, ino *namespace.Inode) error {
		fn(tx, ino)
		return nil
	})
	r.Must(err)
}

// Create makes an empty file or folder, and the folders above it, unless it is there.
func (r *Rig) Create(name string, kind namespace.Type) namespace.ID {
	r.T.Helper()
	if f, err := tree.Find(r.Namespace, name); !errors.Is(err, namespace.ErrNotFound) {
		r.Must(err)
		return f.ID
	}
	dir := r.Create(path.Dir(name), namespace.Dir)
	r.Must(r.Namespace.Update(dir.Share(), func(tx *namespace.Tx) error {
		_, _, err := tx.Create(namespace.Cred{}, dir, path.Base(name), namespace.NewFile{Type: kind})
		return err
	}))
	return r.Inode(name).ID
}

// Write gives a file new contents in a fresh object on a volume, and seals it.
func (r *Rig) Write(name, volume, text string) {
	r.T.Helper()
	r.overwrite(name, volume, text, true)
}

// Begin is Write, but leaves the file open. An NFS server would seal it, as no client has it open.
func (r *Rig) Begin(name, volume, text string) {
	r.T.Helper()
	r.overwrite(name, volume, text, false)
}

func (r *Rig) overwrite(name, volume, text string, seal bool) {
	r.T.Helper()
	share, m := r.Create(name, namespace.Regular).Share(), r.Member(volume)
	fresh := namespace.Copy{Volume: namespace.VolumeID(m.ID)}
	r.Must(r.Namespace.Update(share, func(tx *namespace.Tx) error {
		fresh.Object = tx.Reserve(fresh.Volume, 1)[0]
		return nil
	}))
	r.Must(m.Volume.Put(context.Background(), fresh.Object, strings.NewReader(text), int64(len(text))))
	r.Change(name, func(tx *namespace.Tx, ino *namespace.Inode) {
		ino.Overwrite(fresh)
		ino.Size, ino.Writer = int64(len(text)), fresh.Volume
		if ino.Modify(tx.Now); seal {
			ino.Seal(tx.Now)
		}
	})
}

// Seal seals an open file.
func (r *Rig) Seal(name string) {
	r.T.Helper()
	r.Change(name, func(tx *namespace.Tx, ino *namespace.Inode) { ino.Seal(tx.Now) })
}

// Rewrite replaces the bytes of a file's copy on a volume in place, and seals the new version.
// Like Begin, it is for a namespace that has no NFS server.
func (r *Rig) Rewrite(name, volume, text string) {
	r.T.Helper()
	held := r.Copy(name, volume)
	r.Change(name, func(_ *namespace.Tx, ino *namespace.Inode) { ino.Open(*ino.Copy(held.Object)) })
	r.Scribble(held, text)
	r.Change(name, func(tx *namespace.Tx, ino *namespace.Inode) {
		ino.Intent.Written, ino.Size = true, int64(len(text))
		ino.Modify(tx.Now)
		ino.Seal(tx.Now)
	})
}

// Scribble replaces an object's bytes behind the namespace's back.
func (r *Rig) Scribble(c namespace.Copy, text string) {
	r.T.Helper()
	v, obj := r.Volumes.Get(uint32(c.Volume)).Volume.(tiers.Writable), tiers.Object{ID: c.Object}
	r.Must(v.Truncate(context.Background(), obj, 0))
	_, err := v.WriteAt(context.Background(), obj, []byte(text), 0, true)
	r.Must(err)
}

func (r *Rig) place(name string) namespace.Place {
	return namespace.Place{Dir: r.Create(path.Dir(name), namespace.Dir), Name: path.Base(name)}
}

// Rename moves a name, replacing what is there.
func (r *Rig) Rename(from, to string) {
	r.T.Helper()
	src, dst := r.place(from), r.place(to)
	r.Must(r.Namespace.Update(src.Dir.Share(), func(tx *namespace.Tx) error {
		_, err := tx.Rename(namespace.Cred{}, src, dst, nil)
		return err
	}))
}

// Remove deletes a name.
func (r *Rig) Remove(name string) {
	r.T.Helper()
	at := r.place(name)
	r.Must(r.Namespace.Update(at.Dir.Share(), func(tx *namespace.Tx) error {
		_, err := tx.Remove(namespace.Cred{}, at.Dir, at.Name, nil)
		return err
	}))
}

// Copy returns a file's current copy on a volume.
func (r *Rig) Copy(name, volume string) namespace.Copy {
	r.T.Helper()
	for _, c := range r.Inode(name).Copies {
		if uint32(c.Volume) == r.Member(volume).ID {
			return c
		}
	}
	r.T.Fatalf("%s has no copy on %s", name, volume)
	return namespace.Copy{}
}

// On lists the volumes of a file's current copies, such as "gpu1 nas". A damaged one has a "!" after it.
func (r *Rig) On(name string) string {
	r.T.Helper()
	records, err := r.Namespace.Volumes()
	r.Must(err)
	var names []string
	copies := r.Inode(name).Copies
	for _, v := range records {
		for _, c := range copies {
			if c.Volume == v.ID && c.Damaged {
				names = append(names, v.Name+"!")
			} else if c.Volume == v.ID {
				names = append(names, v.Name)
			}
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// Expect fails the test unless a file is On just those volumes, and each good copy holds the text.
func (r *Rig) Expect(name, on, text string) {
	r.T.Helper()
	ino := r.Inode(name)
	if got := r.On(name); got != on || ino.Size != int64(len(text)) {
		r.T.Fatalf("%s has %d bytes on %q, want %d on %q", name, ino.Size, got, len(text), on)
	}
	for _, c := range ino.Copies {
		m := r.Volumes.Get(uint32(c.Volume))
		if c.Damaged || m == nil || !m.Health().Up {
			continue
		}
		got := make([]byte, ino.Size+1)
		n, err := tiers.ReadAt(context.Background(), m.Volume, stored.Object(c), got, 0)
		r.Must(err)
		if got = got[:n]; !bytes.Equal(got, []byte(text)) {
			r.T.Fatalf("%s reads %q on %s, want %q", name, got, m.Spec.Name, text)
		}
	}
}
