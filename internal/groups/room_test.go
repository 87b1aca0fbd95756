package groups_test

import (
	"errors"
	"fmt"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

var hundred = strings.Repeat("x", 100)

func (g *group) fill(dir string, hundreds int) {
	g.T.Helper()
	for i := range hundreds {
		g.Write(fmt.Sprint(dir, "/", i), "fast", hundred)
	}
}

// fast returns the volume of that name as the group reports it.
func (g *group) fast() report.Volume {
	status, err := g.mds.Engine.Status()
	g.Must(err)
	return status.Volumes[0]
}

func capacityIsForTheSum(s *site) {
	s.edit("tier: nvme", "tier: nvme, capacity: 10000B")
	s.start()
	s.main.fill("/ai", 2)
	s.east.Write("/team/big", "fast", strings.Repeat(hundred, 80))
	for _, g := range []*group{s.main, s.east} {
		s.eventually(g.name+" to count both", func() bool { return g.fast().Free == 1800 })
	}
	// Main remembers that while east is down.
	s.east.stop()
	s.main.restart()
	others := []namespace.VolumeID{namespace.VolumeID(s.main.Member("slow").ID), namespace.VolumeID(s.main.Member("vault").ID)}
	s.eventually("main to plan with it", func() bool {
		_, err := s.main.mds.Place(s.main.Inode("/ai").ID.Share(), []string{"/new"}, "", 500, others...)
		return err == nil
	})
	if _, err := s.main.mds.Place(s.main.Inode("/ai").ID.Share(), []string{"/new"}, "", 5000, others...); !errors.Is(err, tiers.ErrFull) {
		s.t.Fatalf("5000 bytes in %d: %v", s.main.fast().Free, err)
	}
}

func evictsForTheSum(s *site) {
	s.edit("tier: nvme", "tier: nvme, capacity: 2000B, high_water: 50%")
	s.start()
	s.apply("objectives: [{name: a, path: /, place_on: [slow]}]")
	s.main.fill("/ai", 8)
	s.east.fill("/team", 8)
	// Neither is above the mark by itself.
	s.eventually("the sum to be below the mark", func() bool { return s.main.fast().Bytes+s.east.fast().Bytes <= 1000 })
	for _, g := range []*group{s.main, s.east} {
		s.eventually(g.name+" to be idle", func() bool { return g.mds.Idle(s.ctx()) })
		g.sound()
	}
}

func makesRoomForAnotherGroup(s *site) {
	s.edit("tier: nvme", "tier: nvme, capacity: 2000B, high_water: 100%")
	s.start()
	s.apply("objectives: [{name: a, path: /ai, place_on: [slow]}, {name: b, path: /team, place_on: [fast]}]")
	s.main.fill("/ai", 15)
	s.eventually("east to count them", func() bool { return s.east.fast().Free == 500 })
	// Until its planner has looked again, east may overshoot.
	s.eventually("east to plan with them", func() bool { return s.east.mds.Idle(s.ctx()) })
	s.east.Write("/team/big", "slow", strings.Repeat(hundred, 10))
	s.east.awaitOn("/team/big", "fast slow")
	if ours := s.main.fast().Bytes; ours > 1000 {
		s.t.Fatalf("main still has %d bytes there", ours)
	}
}

func sharesBandwidth(s *site) {
	s.edit("slow, tier: nas", "slow, tier: nas, bandwidth: 100B/s")
	s.start()
	busy := func() int { return s.main.Member("slow").Others().Busy }
	s.eventually("east to be idle", func() bool { return busy() == 0 })
	s.apply("objectives: [{name: a, path: /team, place_on: [slow]}]")
	s.east.Write("/team/f", "fast", strings.Repeat(hundred, 1000))
	s.eventually("main to know that east copies", func() bool { return busy() == 1 })
}
