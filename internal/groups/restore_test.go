package groups_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/backup"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

func (g *group) backUp() report.Backup {
	g.T.Helper()
	b, err := g.mds.Backup(g.site.ctx())
	g.Must(err)
	return b
}

// save puts a backup in a file.
func (g *group) save() string {
	g.T.Helper()
	archive, err := g.mds.Snapshot()
	g.Must(err)
	defer archive.Close()
	file := filepath.Join(g.site.dir, g.name+".backup")
	_, err = backup.Save(file, archive)
	g.Must(err)
	return file
}

func (g *group) restore(file string) (report.Restore, error) {
	g.stop()
	return backup.Restore(g.site.ctx(), backup.RestoreOptions{Config: g.config(), File: file})
}

func (s *site) backups() []uint64 {
	objects, err := audit.List(s.ctx(), s.main.Member("vault").Volume)
	s.must(err)
	return slices.DeleteFunc(objects, func(id uint64) bool { return id < audit.FirstBackup })
}

func (g *group) aside() (objects []uint64) {
	for _, m := range g.Volumes.All() {
		some, err := g.Namespace.Aside(namespace.VolumeID(m.ID))
		g.Must(err)
		objects = append(objects, some...)
	}
	return objects
}

func checksItsOwnObjects(s *site) {
	s.start()
	s.main.Write("/ai/f", "fast", "ours")
	s.east.Write("/team/f", "fast", "theirs")
	s.main.sound()
	s.east.sound()
	stray := s.east.Copy("/team/f", "fast").Object + 1<<20
	s.must(s.east.Member("fast").Volume.Put(s.ctx(), stray, strings.NewReader(""), 0))
	s.main.sound()
	result, err := s.east.mds.Check(s.ctx())
	s.must(err)
	s.says(result.Faults, fmt.Sprintf("%016x (0 bytes) has leaked", stray))

	// A start gives up the objects that its last run had reserved, such as pools and packs, and no others.
	var pooled uint64
	s.must(s.east.Namespace.Update(namespace.ID(stray).Share(), func(tx *namespace.Tx) error {
		pooled = tx.Reserve(namespace.VolumeID(s.east.Member("slow").ID), 1)[0]
		return nil
	}))
	s.must(s.east.Member("slow").Volume.Put(s.ctx(), pooled, strings.NewReader(""), 0))
	s.main.restart()
	s.eventually("main to be idle", func() bool { return s.main.mds.Idle(s.ctx()) })
	s.main.sound()
	_, err = s.east.Member("slow").Volume.Stat(s.ctx(), tiers.Object{ID: pooled})
	s.must(err)
}

func restoresOneGroup(s *site) {
	s.start()
	s.main.Write("/ai/old", "fast", "bytes")
	s.east.Write("/team/old", "fast", "bytes")
	var last report.Backup
	for range 5 {
		last = s.east.backUp()
		s.main.backUp()
	}
	s.main.Write("/ai/new", "fast", "later")
	s.east.Write("/team/new", "fast", "later")
	later := s.east.Copy("/team/new", "fast").Object

	_, err := s.east.restore(s.main.save())
	s.says(err, "a backup of group main")
	result, err := s.east.restore("")
	if s.must(err); !result.From.Taken.Equal(last.Taken) || len(result.Lost) > 0 {
		s.t.Fatalf("%+v, want the backup of %v", result, last.Taken)
	}
	s.east.start()
	foreign := func(object uint64) bool { return namespace.ID(object).Share() != namespace.ID(later).Share() }
	if aside := s.east.aside(); !slices.Contains(aside, later) || slices.ContainsFunc(aside, foreign) {
		s.t.Fatalf("set aside: %x", aside)
	}
	if s.east.backUp(); len(s.backups()) != 10 {
		s.t.Fatalf("want five of each: %x", s.backups())
	}
	s.main.Expect("/ai/new", "fast", "later")
	s.east.Expect("/team/old", "fast", "bytes")
	s.main.sound()
	s.east.sound()
}

func restoresMainToBeforeAShareAndAVolume(s *site) {
	s.start()
	file := s.main.save()
	s.edit("{name: ai}", "{name: ai}\n- {name: later, group: east}")
	s.main.restart()
	s.east.restart()
	s.add("extra")
	s.east.awaitUp("extra")
	s.east.Write("/later/f", "extra", "bytes")
	s.east.Write("/later/g", "fast", "bytes")
	share, volume := s.east.Inode("/later").ID.Share(), s.east.Member("extra").ID

	// Main loses everything, and comes back with another new share, which is first in the file.
	s.main.stop()
	_, err := testenv.Query(string(s.main.config().Store), "DROP SCHEMA terrace CASCADE")
	s.must(err)
	s.must(os.Remove(filepath.Join(s.dir, "data", "postgres.seen")))
	s.edit("{name: ai}", "{name: aaa}\n- {name: ai}")
	_, err = s.main.restore(file)
	s.must(err)
	s.main.start()
	for _, object := range s.main.aside() {
		if namespace.ID(object).Share() != s.main.Inode("/ai").ID.Share() {
			s.t.Fatalf("east's object %x was set aside", object)
		}
	}
	s.main.awaitUp("extra")
	s.add("another")
	if s.main.Inode("/aaa").ID.Share() == share || s.main.Member("extra").ID != volume || s.main.Member("another").ID <= volume {
		s.t.Fatalf("share %d or volume %d has been numbered anew", share, volume)
	}
	s.says(s.remove("extra").Left, "/later/f")
	s.east.restart()
	s.east.Expect("/later/f", "extra", "bytes")
	s.east.sound()
}

func drainsARemovedVolumeAfterARestore(s *site) {
	s.start()
	s.east.Write("/team/f", "slow", "bytes")
	file, kept := s.east.save(), filepath.Join(s.dir, "kept")
	name := fmt.Sprintf("%016x", s.east.Copy("/team/f", "slow").Object)
	objects := s.objects("slow")
	object := objects[slices.IndexFunc(objects, func(path string) bool { return filepath.Base(path) == name })]
	s.must(os.Link(object, kept))
	s.east.Remove("/team/f")
	if result := s.remove("slow"); !result.Done {
		s.t.Fatalf("%+v", result)
	}
	// As if it had been down, and so was not cleaned.
	s.must(os.Rename(kept, object))
	result, err := s.east.restore(file)
	if s.must(err); len(result.Lost) > 0 {
		s.t.Fatalf("%+v", result)
	}
	s.east.launch()
	s.eventually("east to give it up", func() bool { return !s.east.has("slow") })
	on := s.east.On("/team/f")
	if s.east.Expect("/team/f", on, "bytes"); on != "fast" && on != "vault" {
		s.t.Fatalf("the file is on %q", on)
	}
}

func restoresAroundAMove(s *site) {
	s.start()
	s.east.Write("/team/f", "fast", "bytes")
	ours, theirs, good := s.main.save(), s.east.save(), s.text
	s.edit("{name: team, group: east}", "{name: team}")
	_, err := s.main.restore(ours)
	s.says(err, "from before share team came from group east")
	result, err := s.east.restore(theirs)
	s.must(err)
	if s.says(result.Notes, "share team is left out"); result.Files+result.SetAside != 0 {
		s.t.Fatalf("%+v", result)
	}

	// The share has never moved. Main does not leave one out for that, and east does not start without its own.
	wrong := s.text
	s.text = good
	s.edit("{name: ai}", "{name: ai, group: east}")
	_, err = s.main.restore(ours)
	s.says(err, "gives share ai to group east, which does not hold it")
	s.text = good
	s.main.start()
	s.text = wrong
	s.says(s.east.refusal(s.ctx()), "share team is in group east")
	s.text = good
	s.says(s.east.refusal(s.ctx()), "has left share team out")

	// Only a restore that knows of a later share lets it begin empty.
	_, err = s.east.restore(theirs)
	s.must(err)
	s.edit("{name: ai}", "{name: ai}\n- {name: later, group: east}")
	s.main.restart()
	s.east.start()
	later := s.text
	s.text = good
	_, err = s.east.restore(theirs)
	s.must(err)
	s.text = later
	s.says(s.east.refusal(s.ctx()), "has served share later, and this store does not have it")
	_, err = s.east.restore(theirs)
	s.must(err)
	s.east.start()
	s.east.Expect("/team/f", "fast", "bytes")
}

func losesAVolumeInMainAlone(s *site) {
	s.start()
	s.east.Write("/team/f", "slow", "bytes")
	file := s.main.save()
	s.main.stop()
	result, err := backup.Restore(s.ctx(), backup.RestoreOptions{Config: s.main.config(), File: file, Lost: []string{"slow"}})
	s.must(err)
	s.says(result.Notes, "in this group only")
	s.main.start()
	s.main.awaitWarning("up in main only")
	_, err = s.main.client.Lose(s.ctx(), "slow", false) // east catches up before it answers
	s.says(err, "is up for group east")
	if !s.main.Member("slow").Health().Lost || s.east.Member("slow").Health().Lost {
		s.t.Fatalf("main: %+v; east: %+v", s.main.Member("slow").Health(), s.east.Member("slow").Health())
	}
	s.east.Expect("/team/f", "slow", "bytes")
	s.says(s.remove("slow").Left, "/team/f")
	loss, err := s.main.client.Lose(s.ctx(), "slow", true)
	s.must(err)
	s.says(loss.Files, "/team/f")
}

func backsUpANewShare(s *site) {
	s.start()
	before := s.main.backUp()
	s.edit("{name: ai}", "{name: ai}\n- {name: later, group: east}")
	s.main.restart()
	s.eventually("another backup", func() bool { return s.main.mds.LastBackup().Taken.After(before.Taken) })
}
