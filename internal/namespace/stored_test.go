package namespace

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/kv"
)

// specimen has a record of each kind, with a value of its own in every field.
type specimen struct {
	*fixture
	now time.Time
}

// same fails unless a record reads back as it was stored.
func (s specimen) same(got, want any) {
	s.t.Helper()
	if !reflect.DeepEqual(got, want) {
		s.t.Fatalf("read %+v, and stored %+v", got, want)
	}
}

func (s specimen) update(fn func(*Tx)) {
	s.t.Helper()
	s.must(s.ns.Update(s.share, func(tx *Tx) error {
		fn(tx)
		return nil
	}))
}

func (s specimen) after(seconds int) time.Time {
	return s.now.Add(time.Duration(seconds) * time.Second)
}

func (s specimen) cluster() {
	volumes := []Volume{
		{Name: "a", Spec: "spec", PausedUntil: s.after(1), Share: 5},
		{Added: true}, {Claimed: true}, {Lost: true}, {LostAlone: true}, {Draining: true}, {Removed: true}, {StillListed: true},
		{TakeOver: true}, {Absent: true},
	}
	stored, err := s.ns.UpdateVolumes(func([]Volume) ([]Volume, error) { return volumes, nil })
	read, failure := s.ns.Volumes()
	s.must(errors.Join(err, failure, s.ns.RememberClient("owner", true), s.ns.SetSetting("name", []byte("value"))))
	s.same(read, stored)

	_, err = s.ns.Regroup([]Placement{{Name: "ai", Group: "main"}, {Name: "later", Group: "main"}, {Name: "team", Group: "east"}})
	s.must(err)
	s.update(func(tx *Tx) { tx.SetAside(2, uint64(s.share.id(3))) })
}

func (s specimen) files() {
	for kind := Regular; kind <= FIFO; kind++ {
		s.must(s.at(fmt.Sprint("type", kind), func(tx *Tx, at Place) error {
			_, _, err := tx.Create(root, at.Dir, at.Name, NewFile{Type: kind, Target: "target", Device: 1<<32 | 2})
			return err
		}))
	}
	s.write("file", 100, 1, 2)
	s.must(s.link("file", "link"))
	var want Inode
	s.edit("file", func(tx *Tx, ino *Inode) {
		s.must(tx.SetXattr(root, ino, "key", []byte("value"), XattrEither))
		ino.Used, ino.Alarm, ino.Waiting, ino.Behind = s.after(1), s.after(2), s.after(3), s.after(4)
		ino.Deadline, ino.AtRisk, ino.Readers = s.after(5), s.after(6), []VolumeID{7, 8}
		want = *ino
	})
	s.same(*s.stat("file"), want)

	for i, intent := range []Intent{{Written: true}, {Tainted: true}, {Proxied: true}, {}} {
		name := fmt.Sprint("open", i)
		s.write(name, 5, 1)
		s.edit(name, func(_ *Tx, ino *Inode) { ino.Intent = &intent })
	}
	s.inUse[s.stat("open0").ID] = true
	s.must(s.remove(root, "open0"))
	s.must(s.remove(root, "open3"))
	s.update(func(tx *Tx) { tx.Reserve(3, 1) })
}

func (s specimen) packs() {
	for _, live := range []int64{2, 1} { // one is Thinned, and one MostlyDead
		s.update(func(tx *Tx) {
			var members []*NewMember
			for i := range int64(3) {
				at := Place{s.share.Root(), fmt.Sprint("packed", live, i)}
				members = append(members, &NewMember{Cred: Cred{UID: 11, GID: 12}, Place: at, Mode: 0o640, Offset: 512 + 1024*i, Length: 13})
			}
			want := Pack{ID: tx.Reserve(4, 1)[0], Volume: 4, Size: 4096}
			s.must(tx.CreatePacked(want, members, live))
			want.Written, want.Live, want.Readership, want.Mixed = Tally{3, 39}, Tally{live, 13 * live}, Readership{11, 12, 0o640}, true
			got, _ := tx.Pack(want.ID)
			s.same(got, want)
		})
	}
}

func (s specimen) sets() {
	s.must(s.create(root, "runs", Dir, 0o755))
	s.must(s.create(root, "runs/step", Dir, 0o755))
	s.write("runs/step/model", 7, 1)
	family, set := s.stat("runs").ID, s.stat("runs/step").ID
	s.update(func(tx *Tx) { tx.Enrol(family, set, "step") })
	s.inUse[s.stat("runs/step/model").ID] = true
	s.must(s.remove(root, "runs/step/model")) // which is then held, and awaited

	want := Member{ID: s.share.id(1000), Name: "set", Changes: 1, Notes: []byte("notes"), Deleted: s.after(2), Of: s.share.id(3), Discarded: true, held: s.share.id(4)}
	s.update(func(tx *Tx) {
		tx.SaveMember(family, want)
		got, _ := tx.Member(family, want.ID)
		s.same(got, want)
	})
}

func (s specimen) adoption() {
	const source, takenOver VolumeID = 20, 9
	s.must(s.create(root, "adopted", Dir, 0o755))
	s.edit("adopted", func(tx *Tx, dir *Inode) {
		dir.Unscanned = true
		a := Adoption{
			Volume: source, Root: dir.ID, Settings: "settings", Pass: 2, Started: s.after(3), Ended: s.after(4), Folders: 1, Unscanned: 1,
			SkippedBefore: 5, ScanCounts: ScanCounts{Listed: 6, Added: 7, Bytes: 8, Changed: 9, Removed: 10, Skipped: 11, Notes: 12},
		}
		note := Note{Path: "path", Kind: "kind", Text: "text"}
		tx.AddNote(&a, note)
		tx.SaveAdoption(a)
		s.same(tx.Adoptions(), []Adoption{a})
		s.same(tx.Notes(source), []Note{note})

		folder := SourceFolder{ID: dir.ID, Path: "path", Handle: "handle", Pass: 1}
		tx.SaveSourceFolder(source, folder)
		s.same(slices.Collect(tx.SourceFolders(source, 0)), []SourceFolder{folder})

		seen := Sighting{
			File: s.share.id(1), Name: "name", Version: 2, Type: Symlink, Mode: 0o4755, UID: 3, GID: 4, Mtime: s.after(5),
			SourceID: 6, Linked: true, Whole: 7, Data: 8, Mark: 9,
		}
		tx.SaveSighting(dir.ID, FolderKey+"a", Sighting{Type: Dir})
		tx.SaveSighting(dir.ID, FileKey+"a", seen)
		tx.SaveLinkedSighting(source, seen)
		got, _ := tx.Sighting(dir.ID, FileKey+"a")
		s.same(got, seen)
	})

	origin := Origin{Path: "path", Links: "link\x00", Stamp: "stamp"}
	for _, name := range []string{"stays", "goes"} {
		s.write(name, 0)
		s.edit(name, func(tx *Tx, ino *Inode) {
			ino.Size, ino.Copies = 9, []Copy{tx.AdoptedCopy(takenOver, "handle", origin)}
		})
	}
	gone := s.stat("goes")
	s.must(s.remove(root, "goes"))
	s.view(func(v *View) {
		want := Garbage{Volume: takenOver, Object: gone.Copies[0].Object, Since: s.now, Size: 9, File: gone.ID, Origin: origin}
		s.same(v.Garbage(takenOver, Garbage{}, s.now, 2), []Garbage{want})
	})
}

// What a release has stored must open in every later one, so no line of the file may ever change.
func TestStoredBytes(t *testing.T) {
	s := specimen{&fixture{t: t, store: openStore(t), share: 1, inUse: make(map[ID]bool)}, time.Unix(1_800_000_000, 123_000_000)}
	var err error
	s.ns, err = Open(s.store, func() time.Time { return s.now })
	s.must(err)
	_, err = s.ns.AddShare("ai")
	s.must(err)
	for _, step := range []func(){s.cluster, s.files, s.packs, s.sets, s.adoption, s.check} {
		step()
	}

	var got []string
	tables := make(map[kv.Table]bool)
	s.must(s.store.View(func(r kv.Reader) error {
		for row := range kv.Rows(r) {
			if tables[row.Table] = true; string(row.Key) == "id" {
				row.Value = nil // it is random
			}
			got = append(got, strings.TrimSpace(fmt.Sprintf("%d %x %x", row.Table, row.Key, row.Value)))
		}
		return nil
	}))
	if len(tables) != 1+len(keyedByID)+len(keyedByShare) {
		t.Errorf("only these tables have a record: %v", tables)
	}
	text, err := os.ReadFile("testdata/format-1.txt")
	s.must(err)
	want := strings.Split(strings.TrimSpace(string(text)), "\n")
	for _, line := range slices.Concat(got, want) {
		if !slices.Contains(want, line) {
			t.Errorf("new: %s", line)
		} else if !slices.Contains(got, line) {
			t.Errorf("gone: %s", line)
		}
	}
}

func TestWhatGroupsSendKeepsItsNames(t *testing.T) {
	const want = `[{"id":0,"name":""},{"format":0,"cluster":"","shares":[{"id":0,"name":"","group":"","made":false}],` +
		`"volumes":[{"id":0,"name":"","spec":"","added":false,"claimed":false,"lost":false,"lost_alone":false,` +
		`"paused_until":"0001-01-01T00:00:00Z","draining":false,"removed":false,"still_listed":false,"take_over":false,"share":0,` +
		`"absent":false}],"settings":null}]`
	if got, _ := json.Marshal([]any{Share{}, Common{Shares: []Placement{{}}, Volumes: []Volume{{}}}}); string(got) != want {
		t.Errorf("got %s", got)
	}
}
