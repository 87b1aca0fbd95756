package groups_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/testenv"
)

func followsMain(s *site) {
	s.start()
	theirs, err := s.main.Namespace.Common("nfs/handle-key")
	s.must(err)
	ours, err := s.east.Namespace.Common("nfs/handle-key")
	s.must(err)
	if !reflect.DeepEqual(ours, theirs) || len(ours.Shares) != 2 || len(ours.Settings["nfs/handle-key"]) == 0 {
		s.t.Fatalf("main has %+v\neast has %+v", theirs, ours)
	}
	for g, want := range map[*group]string{s.main: "ai", s.east: "team"} {
		if held, err := g.Namespace.Shares(); err != nil || len(held) != 1 || held[0].Name != want {
			s.t.Fatalf("%s holds %v: %v", g.name, held, err)
		}
	}

	if result := s.apply("objectives: [{name: a, path: /team, place_on: [slow]}]"); strings.Contains(strings.Join(result.Warnings, ""), "east") {
		s.t.Fatalf("warnings: %q", result.Warnings)
	}
	inForce, err := s.east.mds.Objectives()
	s.must(err)
	s.says(inForce.Text, "place_on: [slow]")
	if _, err := s.east.mds.Apply("test.yaml", []byte("objectives: []")); !report.IsBadInput(err) {
		s.t.Fatalf("east took objectives of its own: %v", err)
	}
	if _, err := s.east.mds.Fleet.Drain(s.ctx(), "slow"); !report.IsBadInput(err) {
		s.t.Fatalf("east drained by itself: %v", err)
	}

	s.main.stop()
	s.east.restart()
	s.east.awaitWarning("serves from its copy")
	s.east.Write("/team/f", "fast", "bytes")
	s.east.awaitOn("/team/f", "fast slow")

	s.east.stop()
	s.main.start()
	s.says(s.apply("objectives: [{name: a, path: /team, place_on: [vault]}]").Warnings, "group east has not answered")
	s.east.start()
	s.east.awaitOn("/team/f", "fast slow vault")
}

func followsTheObjectivesFile(s *site) {
	file := filepath.Join(s.dir, "objectives.yaml")
	s.must(os.WriteFile(file, []byte("objectives: [{name: first, path: /, place_on: [slow]}]"), 0o600))
	s.text += "objectives: objectives.yaml\n"
	s.start()
	names := func() string {
		inForce, err := s.east.mds.Objectives()
		s.must(err)
		return strings.Join(inForce.Names, " ")
	}
	s.must(os.WriteFile(file, []byte("objectives: [{name: second, path: /, place_on: [slow]}]"), 0o600))
	s.must(s.east.mds.Reload())
	s.says(names(), "first")
	s.must(s.main.mds.Reload())
	s.eventually("east to follow", func() bool { return names() == "second" })
}

func keepsItsRecordsFromOthers(s *site) {
	s.start()
	token, err := os.ReadFile(access.Mover.File(filepath.Join(s.dir, "data")))
	s.must(err)
	mover, err := api.NewClient(s.main.mds.APIAddr.String(), string(token))
	s.must(err)
	if reply, err := mover.Peer(s.ctx(), "main", []byte(`{"From": "east", "To": "main", "Fetch": true}`)); err == nil {
		s.t.Fatalf("a mover's token got %s", reply)
	}
	// Were east's address main's, main's own answer must not pass for east's.
	_, err = s.main.mds.Peer(s.ctx(), []byte(`{"From": "main", "To": "east", "Order": {"Verb": "veto"}}`))
	s.says(err, "check the addresses")
	_, err = s.east.mds.Peer(s.ctx(), []byte(`{"From": "main", "To": "east", "Cluster": "other", "Order": {"Verb": "retire"}}`))
	s.says(err, "is of cluster")

	// A group stops if main gives its share away, and does not take main's word for it.
	team := namespace.Share{ID: s.east.Inode("/team").ID.Share(), Name: "team"}
	s.must(s.main.Namespace.PlaceShare(team, "west"))
	s.eventually("east to fail", func() bool { return len(s.east.mds.Failed()) > 0 })
	s.says(<-s.east.mds.Failed(), "group east holds share team, and main gives it to west")
	if owns, err := s.east.Namespace.Owns(); err != nil || !owns(uint64(team.ID.Root())) {
		s.t.Fatalf("east has stored that: %v", err)
	}
	s.east.stop()
	if err := s.east.refusal(s.ctx()); !errors.Is(err, namespace.ErrDisputed) {
		s.t.Fatal(err)
	}
}

func refusesAMisplacedShare(s *site) {
	s.main.start()
	s.main.stop()
	ctx, cancel := context.WithTimeout(s.ctx(), 300*time.Millisecond)
	defer cancel()
	_ = s.east.refusal(ctx) // its first start waits for main

	// A share that was never served may still change its group.
	s.edit("{name: ai}", "{name: ai}\n- {name: idle, group: east}")
	s.main.restart()
	s.edit("{name: idle, group: east}", "{name: idle}")
	s.main.stop()
	s.start()
	s.east.stop()
	good := s.text

	s.edit("{name: ai}", "{name: ai}\n- {name: new, group: east}")
	s.says(s.east.refusal(s.ctx()), "restart it with this configuration first")
	for _, change := range [][2]string{{"{name: ai}", "{name: ai, group: east}"}, {"{name: team, group: east}", "{name: team}"}} {
		s.text = good
		s.edit(change[0], change[1])
		s.says(s.east.refusal(s.ctx()), "mds migrate share")
		s.main.stop()
		s.says(s.main.refusal(s.ctx()), "mds migrate share")
		s.text = good
		s.main.start()
	}

	// On an empty store it would number its objects from the start again.
	url := s.main.config().Store
	_, err := testenv.Query(string(url), "DROP SCHEMA terrace_east CASCADE")
	s.must(err)
	s.must(os.RemoveAll(s.east.config().Data))
	s.says(s.east.refusal(s.ctx()), "this store does not have it")
}

func mainNeedsNoShare(s *site) {
	// A share of a group that never ran stands in the way only while it is listed.
	const typo = "- {name: typo, address: 127.0.0.1, ports: {nfs: 1, api: 2}}\nshares:\n- {name: ai, group: typo}\n"
	s.edit("shares:\n- {name: ai}\n", typo)
	s.main.start()
	s.main.stop()
	s.edit(typo, "shares:\n")
	s.start()
	s.apply("objectives: [{name: a, path: /, place_on: [vault], read_speed: 1KB/s}]")
	s.east.Write("/team/f", "fast", "bytes")
	s.east.awaitOn("/team/f", "fast vault")
	if result := s.remove("slow"); !result.Done {
		s.t.Fatalf("%+v", result)
	}
	s.main.sound()
}
