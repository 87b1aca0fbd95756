package groups_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/regroup"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestRegrouping(t *testing.T) {
	t.Parallel()
	each(t, map[string]func(*site){
		"there and back":       movesAShareThereAndBack,
		"crashes":              movesAShareThroughCrashes,
		"backups from before":  restoresFromBeforeAMove,
		"a group that is gone": keepsTheSharesOfAGroupThatIsGone,
	})
}

var errCrash = errors.New("crash")

// move crashes before a step, unless that is zero.
func (s *site) move(share string, step int) (regroup.Moved, error) {
	return regroup.Run(s.ctx(), regroup.Options{Config: s.main.config(), Share: share, Failpoint: func() error {
		if step--; step == 0 {
			return errCrash
		}
		return nil
	}})
}

func (s *site) stopAndMove(share string) regroup.Moved {
	s.t.Helper()
	s.east.stop()
	s.main.stop()
	moved, err := s.move(share, 0)
	s.must(err)
	return moved
}

// addWest configures a third group, in a database of its own.
func (s *site) addWest() *group {
	s.t.Helper()
	main, _ := s.main.config().Group("main")
	ip, name := main.NFS.Addr().String(), fmt.Sprint("west", main.API.Port())
	_, err := testenv.Query(string(main.Store), "CREATE DATABASE "+name)
	s.must(err)
	store := string(main.Store[:strings.LastIndex(string(main.Store), "/")+1]) + name + "?sslmode=disable"
	ports := freePorts(s.t, ip, 2)
	s.edit("shares:", fmt.Sprintf("- {name: west, address: %s, store: %q, ports: {nfs: %d, api: %d}}\nshares:", ip, store, ports[0], ports[1]))
	return s.newGroup("west")
}

// files counts the inodes that a group has of a share.
func (g *group) files(share namespace.ShareID) (n int64) {
	g.Must(g.Namespace.View(share, func(v *namespace.View) error {
		n = v.Usage(0).Files
		return nil
	}))
	return n
}

func movesAShareThereAndBack(s *site) {
	s.edit("{name: team, group: east}", "{name: team, group: east}\n- {name: team2, group: east}")
	s.start()
	s.apply("objectives: [{name: both, place_on: [slow, vault]}]")
	s.east.Write("/team/dir/f", "slow", "moves")
	s.east.Write("/team2/f", "slow", "stays")
	s.east.awaitOn("/team/dir/f", "slow vault")
	was, slow := s.east.Inode("/team/dir/f"), namespace.VolumeID(s.east.Member("slow").ID)
	share, other := was.ID.Share(), s.east.Inode("/team2").ID
	aside := []uint64{uint64(was.ID) + 1<<30, uint64(other) + 1<<30}
	s.must(s.east.Namespace.Update(0, func(tx *namespace.Tx) error {
		tx.SetAside(slow, aside...)
		return nil
	}))
	s.east.Write("/team/staged/f", "fast", "staged")
	for _, path := range []string{"/team/staged", "/team2"} {
		_, err := s.east.mds.Stage(s.ctx(), report.StageRequest{Name: "job", Path: path, On: "fast", For: "1h"})
		s.must(err)
	}
	key, err := s.east.Namespace.Setting("nfs/handle-key")
	s.must(err)

	west := s.addWest()
	s.edit("{name: team, group: east}", "{name: team, group: west}")
	_, err = s.move("team", 0)
	s.says(err, "group main must be stopped")
	_, err = s.move("taem", 0)
	s.says(err, "no share called")
	if moved := s.stopAndMove("team"); moved.From != "east" || moved.Records == 0 {
		s.t.Fatalf("%+v", moved)
	}
	if moved := s.stopAndMove("team"); moved.From != "west" || moved.Records != 0 {
		s.t.Fatalf("the second run: %+v", moved)
	}
	s.start()
	west.start()
	s.eventually("west to be idle", func() bool { return west.mds.Idle(s.ctx()) })
	west.Expect("/team/dir/f", "slow vault", "moves")
	now := west.Inode("/team/dir/f")
	if theirs, _ := west.Namespace.Setting("nfs/handle-key"); now.ID != was.ID || string(theirs) != string(key) || !slices.Equal(now.Copies, was.Copies) {
		s.t.Fatalf("the handle or the copies have changed: %+v, was %+v", now, was)
	}
	for i, g := range []*group{west, s.east} {
		if stagings := g.mds.Stagings(); len(stagings) != 1 || stagings[0].Path != []string{"/team/staged", "/team2"}[i] || !slices.Equal(g.aside(), aside[i:i+1]) {
			s.t.Fatalf("%s has the stagings %v, and %x set aside", g.name, stagings, g.aside())
		}
		g.sound()
	}
	if n := s.east.files(share); n != 0 {
		s.t.Fatalf("east still has %d files of the share", n)
	}

	west.Write("/team/g", "slow", "later")
	west.stop()
	s.edit("{name: team, group: west}", "{name: team}")
	s.stopAndMove("team")
	s.start()
	s.main.awaitOn("/team/g", "slow vault")
	s.main.Expect("/team/g", "slow vault", "later")
	s.main.Expect("/team/dir/f", "slow vault", "moves")
	s.main.sound()
}

// serves reports whether a group starts with the share, if the configuration gives it that.
func (s *site) serves(g *group, share namespace.ShareID) bool {
	defer func(text string) { s.text = text }(s.text)
	s.edit("{name: team, group: west}", fmt.Sprintf("{name: team, group: %s}", g.name))
	// Main stays away, so a group can go only by its own records, and otherwise waits.
	ctx, cancel := context.WithCancel(s.ctx())
	defer cancel()
	opts := g.options(ctx)
	opts.PeerPatience, opts.Log = time.Second, cancelWhenWaiting(cancel)
	mds, err := server.Start(opts)
	if err != nil {
		if !errors.Is(err, context.Canceled) {
			s.says(err, "run `mds migrate share team` again")
		}
		return false
	}
	g.Namespace = mds.Namespace
	if n := g.files(share); n < 2 {
		s.t.Errorf("%s serves the share with %d files", g.name, n)
	}
	// A change that a copy from before would lack.
	g.Create(fmt.Sprint("/team/", g.files(share)), namespace.Dir)
	s.must(mds.Close())
	return true
}

func movesAShareThroughCrashes(s *site) {
	s.start()
	s.east.Write("/team/f", "fast", "bytes")
	share, files := s.east.Inode("/team").ID.Share(), int64(2)
	s.east.stop()
	s.main.stop()
	west := s.addWest()
	s.edit("{name: team, group: east}", "{name: team, group: west}")
	// Once the copy counts, a run has five steps fewer. Going back by those makes sure that each step is tried.
	const copySteps = 5
	for step, copied := 1, false; ; step++ {
		moved, err := s.move("team", step)
		if err == nil {
			break
		}
		s.says(err, "crash")
		if !copied && step > copySteps && moved.Records == 0 {
			step, copied = 0, true
		}
		if s.serves(west, share) {
			s.t.Fatalf("west serves the share after a crash at step %d", step)
		}
		if s.serves(s.east, share) {
			files++
		}
	}
	s.start()
	west.start()
	if west.Expect("/team/f", "fast", "bytes"); west.files(share) != files || files == 2 || s.east.files(share) != 0 {
		s.t.Fatalf("west has %d files of %d, and east %d", west.files(share), files, s.east.files(share))
	}
	west.sound()
}

func restoresFromBeforeAMove(s *site) {
	s.edit("{name: ai}", "{name: ai, secure: false}")
	s.start()
	s.main.Write("/ai/f", "fast", "bytes")
	c, err := client.Dial(s.ctx(), s.main.mds.NFSAddr.String(), "ai", client.Options{Connections: 1, ThroughServer: true})
	s.must(err)
	open, err := c.Create("open")
	s.must(err)
	_, err = open.Write([]byte("unclosed"))
	s.must(errors.Join(err, open.Sync()))
	object := s.main.Copy("/ai/open", "fast").Object
	mains, easts, old := s.main.save(), s.east.save(), s.text
	s.edit("{name: ai,", "{name: ai, group: east,")
	s.stopAndMove("ai")

	_, err = s.east.restore(easts)
	s.says(err, "before share ai came from group main")
	result, err := s.main.restore(mains)
	s.must(err)
	s.says(result.Notes, "share ai is left out")
	s.start()
	s.eventually("the open file to leave its object", func() bool { return s.east.Inode("/ai/open").Copy(object) == nil })
	s.east.Expect("/ai/open", s.east.On("/ai/open"), "unclosed")
	s.east.Write("/ai/f", "fast", "newer")

	// While east serves the share, main cannot have it back by a configuration that is as old as the backup.
	now := s.text
	withoutGroups := splice(old, "groups:", "volumes:", "shares: {name: ai}\n")
	for _, s.text = range []string{old, withoutGroups} {
		_, err = s.main.restore(mains)
		s.says(err, "group east holds share ai")
	}
	s.text = now

	// Main has the share's old records again, and they must not mix with the new.
	s.east.Remove("/ai/open")
	s.edit("{name: ai, group: east,", "{name: ai,")
	s.stopAndMove("ai")
	s.start()
	if s.main.Expect("/ai/f", "fast", "newer"); s.main.files(s.main.Inode("/ai").ID.Share()) != 2 {
		s.t.Fatal("a deleted file has come back")
	}
	s.main.sound()
}

func keepsTheSharesOfAGroupThatIsGone(s *site) {
	s.start()
	s.east.Write("/team/f", "slow", "bytes")
	s.east.stop()
	s.main.stop()
	with := s.text
	remove := func(from, to string) {
		s.text = splice(s.text, from, to, "")
	}
	remove("- {name: east", "shares:")
	s.edit("{name: team, group: east}", "{name: team}")
	s.says(s.main.refusal(s.ctx()), "share team is in group east")
	_, err := s.move("team", 0)
	s.says(err, "put that back in `groups`")

	s.edit("- {name: team}\n", "")
	s.main.start()
	s.main.awaitWarning("is not in the configuration")
	if result, err := s.main.client.RemoveVolumes(s.ctx(), "slow"); err == nil && result.Done {
		s.t.Fatal("a volume was removed from under the group's share")
	}

	s.text = with
	s.edit("{name: team, group: east}", "{name: team}")
	s.stopAndMove("team")
	remove("- {name: east", "shares:")
	s.main.start()
	s.main.Expect("/team/f", s.main.On("/team/f"), "bytes")
	if warnings := s.main.warnings(); strings.Contains(warnings, "east") {
		s.t.Fatal(warnings)
	}
}

// cancelWhenWaiting returns a log that ends a start which waits for main.
func cancelWhenWaiting(cancel func()) *slog.Logger {
	return slog.New(slog.NewTextHandler(waitWatcher(cancel), nil))
}

type waitWatcher func()

func (cancel waitWatcher) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "waiting for the group main") {
		cancel()
	}
	return len(line), nil
}
