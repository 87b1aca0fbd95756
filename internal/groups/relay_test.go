package groups_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/bypass/lender"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
)

func TestAnyServerAnswers(t *testing.T) {
	each(t, map[string]func(*site){
		"commands":           commandsCoverAllGroups,
		"unlisted group":     namesAGroupThatItCannotAsk,
		"doctor":             doctorCoversAllGroups,
		"one mover":          oneMoverWorksForAll,
		"the mds's own desk": func(s *site) { s.start(); s.bypassesBothServers() },
	})
}

func commandsCoverAllGroups(s *site) {
	s.start()
	east, ctx := s.east.client, s.ctx()
	_, err := east.Apply(ctx, "test.yaml", []byte("objectives: [{name: a, place_on: slow}]"))
	s.must(err)
	s.main.Write("/ai/a", "fast", "four")
	s.east.Write("/team/b", "fast", "seven b")
	for _, path := range []string{"/ai/a", "/team/b"} {
		for _, c := range []*api.Client{s.main.client, east} {
			outcome, err := c.Wait(ctx, path, false, time.Minute)
			s.says(fmt.Sprint(outcome.Met, err), "true <nil>")
		}
		_, err = east.Stage(ctx, report.StageRequest{Name: "job", Path: path, On: "vault", For: "1h"})
		s.must(err)
	}
	s.eventually("the staging", func() bool {
		progress, err := east.Staged(ctx, "job")
		return err == nil && progress.FilesDone == 2 && progress.BytesDone == 11
	})
	ended, err := s.main.client.Release(ctx, "job")
	s.says(fmt.Sprint(len(ended), err), "2 <nil>")
	plan, err := east.Plan(ctx, "test.yaml", []byte("objectives: [{name: b, path: /ai, confine_to: slow}]"))
	s.must(err)
	s.says(plan, "Files:1 Met:0")
	s.says(len(plan.Warnings), "0")
	status, err := east.Status(ctx)
	s.must(err)
	s.says(fmt.Sprint(status.Bytes, status.Volumes[1].Bytes, status.Groups[0].Shares, status.Groups[1].Shares), "11 11 [ai] [team]")
	status, err = s.main.client.Only("east").Status(ctx)
	s.says(fmt.Sprint(status.Bytes, err), "7 <nil>")
	check, err := east.Check(ctx)
	s.says(fmt.Sprint(check.Sound, check.Copies, err), "true 6 <nil>")

	either := s.main.client.OrElse([]string{"http://" + s.east.mds.APIAddr.String()})
	s.main.stop()
	s.eventually("east to answer in main's place", func() bool { // a connection that main has closed may be tried first
		status, err = either.Status(ctx)
		return err == nil
	})
	s.says(status.Warnings[0], "leave out the shares ai: group main does not answer")
	where, err := either.Where(ctx, "/team/b")
	s.says(fmt.Sprint(where.Aligned, err), "true <nil>")
	_, err = either.Where(ctx, "/ai/a")
	s.says(err, "group main does not answer")
	check, err = either.Check(ctx)
	s.says(fmt.Sprint(check.Sound, check.Faults, err), "false [not checked: group main")
}

func namesAGroupThatItCannotAsk(s *site) {
	s.start()
	s.main.stop()
	s.edit("shares:\n", "- {name: west, address: 127.0.78.1}\nshares:\n- {name: new, group: west}\n")
	s.main.launch()
	s.eventually("east to own up to west", func() bool {
		check, err := s.east.client.Check(s.ctx())
		return err == nil && !check.Sound && strings.Contains(fmt.Sprint(check.Faults), "group west is not in this server's configuration")
	})
}

func oneMoverWorksForAll(s *site) {
	s.text += "mover: {enabled: false}\n"
	s.start()
	s.apply("objectives: [{name: a, place_on: slow}]")
	servers := &api.Directory{Entry: s.main.client}
	crew := mover.NewCrew(mover.Options{Coordinator: s.main.client, Name: "m", Parting: time.Millisecond, Log: rig.Quiet}, servers.Others)
	ctx, stop := context.WithCancel(s.ctx())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = crew.Run(ctx) })
	running.Go(func() {
		_ = lender.Run(ctx, lender.Options{Volumes: s.main.client.Volumes, Vouch: servers.Vouch, Log: rig.Quiet})
	})
	s.main.Write("/ai/a", "fast", "a")
	s.east.Write("/team/b", "fast", "b")
	s.main.awaitOn("/ai/a", "fast slow")
	s.east.awaitOn("/team/b", "fast slow")
	s.bypassesBothServers()
	status, err := s.east.client.Status(ctx)
	s.says(fmt.Sprint(len(status.Movers), err), "1 <nil>")

	s.main.stop()
	s.east.Write("/team/c", "fast", "c")
	s.east.awaitOn("/team/c", "fast slow")
}

// bypassesBothServers has a direct client read a file of each group by a descriptor from the host's one lender.
func (s *site) bypassesBothServers() {
	text := bytes.Repeat([]byte("x"), 4<<20)
	for g, share := range map[*group]string{s.main: "ai", s.east: "team"} {
		g.Write("/"+share+"/large", "fast", string(text))
		s.eventually("a read that passes "+g.name+" by", func() bool {
			c, err := client.Dial(s.ctx(), s.main.mds.NFSAddr.String(), share, client.Options{})
			s.must(err)
			defer c.Close()
			before := g.mds.NFS.Stats().BytesRead
			got, err := c.ReadFile("large")
			s.says(fmt.Sprint(bytes.Equal(got, text), err), "true <nil>")
			return g.mds.NFS.Stats().BytesRead-before < int64(len(text))/2
		})
	}
}
