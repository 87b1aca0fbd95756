package namespace

import (
	"testing"
	"time"
)

var (
	alice = Cred{UID: 1000, GID: 1000, Groups: []uint32{50}}
	bob   = Cred{UID: 1001, GID: 1001, Groups: []uint32{50}}
	carol = Cred{UID: 1002, GID: 1002}
)

func (f *fixture) set(cred Cred, p string, ch Changes) error {
	return f.change(p, func(tx *Tx, ino *Inode) error { return ch.Apply(cred, ino, tx.Now) })
}

func (f *fixture) wantOwnerAndMode(p string, uid, gid, mode uint32) {
	f.t.Helper()
	if ino := f.stat(p); ino.UID != uid || ino.GID != gid || ino.Mode != mode {
		f.t.Fatalf("%s is %d:%d %o, want %d:%d %o", p, ino.UID, ino.GID, ino.Mode, uid, gid, mode)
	}
}

func TestSetgidAndStickyFolders(t *testing.T) {
	f := newFixture(t)
	f.must(f.create(root, "/team", Dir, 0o3770))
	f.must(f.set(root, "/team", Changes{GID: new(uint32(50))}))

	f.want(f.create(carol, "/team/f", Regular, 0o644), ErrAccess)
	f.must(f.create(alice, "/team/f", Regular, 0o664))
	f.must(f.create(alice, "/team/sub", Dir, 0o775))
	f.wantOwnerAndMode("/team/f", 1000, 50, 0o664)
	f.wantOwnerAndMode("/team/sub", 1000, 50, 0o2775)

	f.must(f.create(bob, "/team/g", Regular, 0o644))
	f.want(f.remove(bob, "/team/f"), ErrNotOwner)
	f.want(f.rename(bob, "/team/f", "/team/h"), ErrNotOwner)
	f.want(f.rename(bob, "/team/g", "/team/f"), ErrNotOwner)
	f.must(f.rename(bob, "/team/g", "/team/sub/g"))
	f.must(f.remove(alice, "/team/sub/g"))
	f.must(f.remove(alice, "/team/f"))
	f.want(f.create(alice, "/team/disk", BlockDevice, 0o600), ErrNotOwner)
}

func TestWhoMayChangeAttributes(t *testing.T) {
	f := newFixture(t)
	f.must(f.create(alice, "/f", Regular, 0o6775))
	past := &NewTime{At: time.Unix(-1e9, 123456789)}

	f.want(f.set(bob, "/f", Changes{Mode: new(uint32(0o777))}), ErrNotOwner)
	f.want(f.set(alice, "/f", Changes{UID: &bob.UID}), ErrNotOwner)
	f.want(f.set(alice, "/f", Changes{GID: &bob.GID}), ErrNotOwner)
	f.want(f.set(bob, "/f", Changes{Mtime: &NewTime{Now: true}}), ErrAccess)
	f.wantOwnerAndMode("/f", 1000, 1000, 0o6775)

	f.must(f.set(alice, "/f", Changes{GID: new(uint32(50))}))
	f.wantOwnerAndMode("/f", 1000, 50, 0o775)
	f.must(f.set(bob, "/f", Changes{Mtime: &NewTime{Now: true}}))
	f.want(f.set(bob, "/f", Changes{Mtime: past}), ErrNotOwner)
	f.must(f.set(alice, "/f", Changes{Mtime: past}))
	if got := f.stat("/f").Mtime; !got.Equal(past.At) {
		t.Errorf("mtime is %v", got)
	}

	f.must(f.set(root, "/f", Changes{GID: new(uint32(7))}))
	f.must(f.set(alice, "/f", Changes{Mode: new(uint32(0o2755))}))
	f.wantOwnerAndMode("/f", 1000, 7, 0o755)
}

func TestChangeRisesWhenTheClockDoesNot(t *testing.T) {
	f := newFixture(t)
	before := f.stat("/").Change()
	f.ns.now = func() time.Time { return time.Unix(1000, 0) }
	f.must(f.create(root, "/f", Regular, 0o644))
	if after := f.stat("/").Change(); after <= before {
		t.Errorf("the change attribute went from %d to %d", before, after)
	}
}

func TestXattrs(t *testing.T) {
	f := newFixture(t)
	f.must(f.create(alice, "/f", Regular, 0o644))
	set := func(cred Cred, name string, value []byte, mode XattrMode) error {
		return f.change("/f", func(tx *Tx, ino *Inode) error { return tx.SetXattr(cred, ino, name, value, mode) })
	}
	f.want(set(bob, "k", nil, XattrEither), ErrAccess)
	f.want(set(alice, "k", nil, XattrReplace), ErrNoXattr)
	f.want(set(alice, "k", make([]byte, maxXattrValue+1), XattrEither), ErrXattrTooBig)
	f.must(set(alice, "k", nil, XattrCreate))
	f.want(set(alice, "k", nil, XattrCreate), ErrExists)
	id := f.stat("/f").ID
	f.view(func(v *View) {
		if value, err := v.Xattr(id, "k"); err != nil || len(value) != 0 {
			t.Errorf("an empty value reads as %q, %v", value, err)
		}
	})
	f.must(f.remove(alice, "/f")) // the final check finds any that are left behind
}
