package policies

import (
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
)

const day = 24 * time.Hour

func (h *harness) setAttrs(path string, changes namespace.Changes) {
	h.Change(path, func(tx *namespace.Tx, ino *namespace.Inode) { h.Must(changes.Apply(namespace.Cred{}, ino, tx.Now)) })
}

func (h *harness) awaitOn(path, on string) {
	h.t.Helper()
	h.eventually(path+" to be on "+on, func() bool { return h.On(path) == on })
}

func TestFileWaitsForItsAgeOutsideTheBacklog(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply("objectives: [{name: old, when: age > 30d, confine_to: nas}]")
	h.Write("/ai/a", "gpu1", "bytes")
	h.settle()
	ino := h.Inode("/ai/a")
	if wait := ino.Alarm.Sub(ino.Mtime); wait <= 30*day || wait > 30*day+time.Millisecond || h.status().Backlog.Files != 0 {
		t.Fatalf("it is next looked at after %v, and the backlog is %+v", wait, h.status().Backlog)
	}
	h.setAttrs("/ai/a", namespace.Changes{Mtime: &namespace.NewTime{At: time.Now().Add(100*time.Millisecond - 30*day)}})
	h.restart()
	h.startMover()
	h.awaitOn("/ai/a", "nas")
	if h.sound(); !h.Inode("/ai/a").Alarm.IsZero() {
		t.Error("a verdict that cannot flip again has an alarm")
	}
}

func TestBlockedFileWaitsForItsVolumeAndItsAge(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.setDown("nas", true)
	h.apply("objectives: [{name: young, when: age < 30d, place_on: nas}]")
	h.Write("/ai/a", "gpu1", "bytes")
	if h.settle(); h.Inode("/ai/a").Alarm.IsZero() || h.status().Backlog.Blocked != 1 {
		t.Fatalf("got %+v", h.Inode("/ai/a"))
	}
	h.setDown("nas", false)
	h.sound()
	h.Expect("/ai/a", "gpu1 nas", "bytes")
}

func TestChangeOfOwnerIsSeen(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply("objectives: [{name: theirs, when: uid == 7, confine_to: nas}]")
	h.Write("/ai/a", "gpu1", "bytes")
	h.settle()
	h.Expect("/ai/a", "gpu1", "bytes")
	h.setAttrs("/ai/a", namespace.Changes{UID: new(uint32(7))})
	h.sound()
	h.Expect("/ai/a", "nas", "bytes")
}

func TestCopiedFileWithAnOldMtimeIsNotIdle(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply("objectives: [{name: cold, when: idle > 30d, confine_to: nas}]")
	h.Write("/ai/a", "gpu1", "bytes")
	h.setAttrs("/ai/a", namespace.Changes{Mtime: &namespace.NewTime{At: time.Now().Add(-99 * day)}})
	h.sound()
	h.Expect("/ai/a", "gpu1", "bytes")
}

func TestIdleFileLeavesAndComesBackWhenRead(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.Write("/ai/a", "gpu1", "bytes")
	h.Change("/ai/a", func(tx *namespace.Tx, ino *namespace.Inode) { ino.Used = tx.Now.Add(-31 * day) })
	h.apply("objectives: [{name: cold, when: idle > 30d, confine_to: nas}, {name: hot, when: idle < 1d, place_on: gpu2}]")
	h.settle()
	h.Expect("/ai/a", "nas", "bytes")

	before := h.Inode("/ai/a")
	h.Used(before.ID, "")
	h.sound()
	h.Expect("/ai/a", "gpu2 nas", "bytes")
	after := h.Inode("/ai/a")
	if after.Change() != before.Change() || !after.Atime.Equal(before.Atime) || !after.Mtime.Equal(before.Mtime) {
		t.Errorf("the use shows: %+v, then %+v", before, after)
	}

	h.failpoint.Store(new(func(string) error {
		t.Error("a use that is no news was written")
		return nil
	}))
	h.Held([]namespace.ID{before.ID})
	h.failpoint.Store(nil)
}
