package namespace

import (
	"errors"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/kv"
)

var root Cred

// failer is what tests and rapid's checks have in common.
type failer interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

// fixture is one share, worked on by path.
type fixture struct {
	t     failer
	store kv.Store
	ns    *Namespace
	share ShareID
	inUse map[ID]bool
}

func openStore(t testing.TB) kv.Store {
	t.Helper()
	store, err := kv.OpenBolt(filepath.Join(t.TempDir(), "db"), kv.BoltOptions{Failpoint: func(string) error { return nil }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := addFixture(t, openStore(t), "ai")
	t.Cleanup(f.check)
	return f
}

func addFixture(t failer, store kv.Store, name string) *fixture {
	t.Helper()
	f := &fixture{t: t, store: store, inUse: make(map[ID]bool)}
	var err error
	f.ns, err = Open(store, time.Now)
	f.must(err)
	share, err := f.ns.AddShare(name)
	f.must(err)
	f.share = share.ID
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) want(err, want error) {
	f.t.Helper()
	if !errors.Is(err, want) {
		f.t.Fatalf("got %v, want %v", err, want)
	}
}

func (f *fixture) view(fn func(*View)) {
	f.t.Helper()
	f.must(f.ns.View(f.share, func(v *View) error {
		fn(v)
		return nil
	}))
}

func (f *fixture) faults() (faults []string) {
	f.view(func(v *View) { v.Check(func(fault string) { faults = append(faults, fault) }) })
	return faults
}

func (f *fixture) check() {
	f.t.Helper()
	if faults := f.faults(); len(faults) > 0 {
		f.t.Fatalf("the check found: %q", faults)
	}
}

func (f *fixture) stat(p string) (ino *Inode) {
	f.t.Helper()
	f.must(f.ns.View(f.share, func(v *View) (err error) {
		ino, err = v.Resolve(p)
		return err
	}))
	return ino
}

// at runs a change to the name at a path.
func (f *fixture) at(p string, fn func(*Tx, Place) error) error {
	return f.ns.Update(f.share, func(tx *Tx) error {
		place, err := placeOf(tx, p)
		if err != nil {
			return err
		}
		return fn(tx, place)
	})
}

func placeOf(tx *Tx, p string) (Place, error) {
	dir, name := path.Split(p)
	ino, err := tx.Resolve(dir)
	if err != nil {
		return Place{}, err
	}
	return Place{ino.ID, name}, nil
}

func (f *fixture) create(cred Cred, p string, kind Type, mode uint32) error {
	return f.at(p, func(tx *Tx, at Place) error {
		_, _, err := tx.Create(cred, at.Dir, at.Name, NewFile{Type: kind, Changes: Changes{Mode: &mode}})
		return err
	})
}

func (f *fixture) used(id ID) bool { return f.inUse[id] }

func (f *fixture) remove(cred Cred, p string) error {
	return f.at(p, func(tx *Tx, at Place) error {
		_, err := tx.Remove(cred, at.Dir, at.Name, f.used)
		return err
	})
}

func (f *fixture) link(from, to string) error {
	return f.at(to, func(tx *Tx, at Place) error {
		ino, err := tx.Resolve(from)
		if err == nil {
			_, err = tx.Link(root, ino.ID, at.Dir, at.Name)
		}
		return err
	})
}

func (f *fixture) rename(cred Cred, from, to string) error {
	return f.at(from, func(tx *Tx, src Place) error {
		dst, err := placeOf(tx, to)
		if err == nil {
			_, err = tx.Rename(cred, src, dst, f.used)
		}
		return err
	})
}

func (f *fixture) change(p string, fn func(*Tx, *Inode) error) error {
	f.t.Helper()
	_, err := f.ns.Change(f.stat(p).ID, fn)
	return err
}

func (f *fixture) edit(p string, fn func(*Tx, *Inode)) {
	f.t.Helper()
	f.must(f.change(p, func(tx *Tx, ino *Inode) error {
		fn(tx, ino)
		return nil
	}))
}

func newCopy(tx *Tx, volume VolumeID) Copy {
	return Copy{Volume: volume, Object: tx.Reserve(volume, 1)[0]}
}

// write makes a sealed file with a copy on each volume.
func (f *fixture) write(p string, size int64, volumes ...VolumeID) {
	f.t.Helper()
	f.must(f.create(root, p, Regular, 0o644))
	f.edit(p, func(tx *Tx, ino *Inode) {
		ino.Size, ino.Checksum = size, uint64(size)
		for _, v := range volumes {
			ino.Copies = append(ino.Copies, newCopy(tx, v))
		}
	})
}

// garbage returns the volumes of the objects on the deletion queue.
func (f *fixture) garbage() (volumes []VolumeID) {
	f.view(func(v *View) {
		for volume := range VolumeID(5) {
			for range v.Garbage(volume, Garbage{}, time.Now().Add(time.Hour), 100) {
				volumes = append(volumes, volume)
			}
		}
	})
	return volumes
}
