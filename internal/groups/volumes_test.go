package groups_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

func (s *site) awaitDrained(volume string) {
	s.t.Helper()
	s.eventually(volume+" to be drained", func() bool {
		result, err := s.main.client.Draining(s.ctx(), volume)
		s.must(err)
		return result.Done
	})
}

func (s *site) remove(volume string) report.Change {
	s.t.Helper()
	result, err := s.main.client.RemoveVolumes(s.ctx(), volume)
	s.must(err)
	return result
}

// objects lists the files below a volume's objects folder.
func (s *site) objects(volume string) []string {
	found, err := filepath.Glob(filepath.Join(s.dir, volume, "objects", "*", "*"))
	s.must(err)
	return found
}

// swap puts an empty disk in a volume's place.
func (s *site) swap(volume string) {
	s.must(os.Rename(s.folder(volume), filepath.Join(s.dir, volume+".old")))
	s.folder(volume)
	for _, g := range []*group{s.main, s.east} {
		s.eventually(volume+" to be down", func() bool { return !g.Member(volume).Health().Up })
	}
}

func addsDrainsAndRemoves(s *site) {
	s.start()
	s.add("extra")
	if ours, theirs := s.east.Member("extra").ID, s.main.Member("extra").ID; ours != theirs {
		s.t.Fatalf("it is number %d in east and %d in main", ours, theirs)
	}
	s.east.awaitUp("extra")
	s.east.Write("/team/f", "extra", "bytes")
	refusal := s.remove("extra")
	if s.says(refusal.Left, "/team/f"); refusal.Done || s.east.Member("extra").Health().Closed() {
		s.t.Fatalf("%+v, %+v", refusal, s.east.Member("extra").Health())
	}

	_, err := s.main.client.Drain(s.ctx(), "extra")
	s.must(err)
	s.awaitDrained("extra")
	on := s.east.On("/team/f")
	if result := s.remove("extra"); !result.Done || strings.Contains(on, "extra") || s.main.has("extra") || s.east.has("extra") {
		s.t.Fatalf("%+v, with the file on %s", result, on)
	}
	if left := s.objects("extra"); len(left) > 0 {
		s.t.Fatalf("left behind: %q", left)
	}
	s.east.restart()
	if s.east.Expect("/team/f", on, "bytes"); s.east.has("extra") {
		s.t.Fatal("it is back")
	}
	s.main.sound()
	s.east.sound()
}

func pausesAndResumes(s *site) {
	s.start()
	s.east.Write("/team/f", "fast", "bytes")
	_, err := s.main.client.Pause(s.ctx(), "fast", "1h")
	if s.must(err); !s.east.Member("fast").Health().Paused() {
		s.t.Fatal("east has not paused it")
	}
	s.eventually("the pause to be clear", func() bool {
		result, err := s.main.client.Pausing(s.ctx(), "fast")
		s.must(err)
		return result.Done
	})
	if on := s.east.On("/team/f"); on == "fast" {
		s.t.Fatal("the file depends on the paused volume")
	}
	_, err = s.main.client.Resume(s.ctx(), "fast")
	if s.must(err); s.east.Member("fast").Health().Paused() {
		s.t.Fatal("east has not resumed it")
	}

	// A former owner's order comes late.
	order := fmt.Appendf(nil, `{"from": "main", "to": "east", "order": {"verb": "retire", "volumes": [%d]}}`, s.east.Member("fast").ID)
	_, err = s.east.mds.Peer(s.ctx(), order)
	if s.says(err, "has been resumed"); !s.east.has("fast") {
		s.t.Fatal("east has given it up")
	}
}

func waitsForASilentGroup(s *site) {
	s.start()
	s.east.Write("/team/f", "slow", "bytes")
	s.east.stop()
	refused := func() {
		s.t.Helper()
		drain, err := s.main.mds.Fleet.Drain(s.ctx(), "slow")
		s.must(err)
		removal := s.remove("slow")
		if drain.Done || removal.Done || !s.main.has("slow") {
			s.t.Fatalf("%+v, %+v", drain, removal)
		}
		s.says(drain.Left, "group east has not answered")
		s.says(removal.Left, "group east has not answered")
	}
	refused()

	// A frozen server's kernel accepts connections.
	frozen, err := net.Listen("tcp", s.east.config().API.Listen)
	s.must(err)
	s.patience = 200 * time.Millisecond
	s.main.restart()
	refused()
	s.must(frozen.Close())

	// Nor does it help to take the group out of the configuration.
	text := s.text
	s.text = splice(text, "groups:", "volumes:", "api: {listen: '127.0.0.1:0'}\nshares: {name: ai}\n")
	s.edit("listen: 127.0.0.1,", "listen: '127.0.0.1:0',")
	s.main.restart()
	refused()
	s.main.sound()

	s.text, s.patience = text, time.Minute
	s.main.stop()
	s.start()
	s.awaitDrained("slow")
	if result := s.remove("slow"); !result.Done {
		s.t.Fatalf("%+v", result)
	}
	s.east.Expect("/team/f", s.east.On("/team/f"), "bytes")
	s.east.sound()
}

// hooked is a folder whose objects can be hidden, and whose probes can be refused.
type hooked struct {
	tiers.Writable
	hides, refuses func() bool
}

func (h hooked) Stat(ctx context.Context, obj tiers.Object) (tiers.Info, error) {
	if h.hides != nil && h.hides() {
		return tiers.Info{}, tiers.ErrUnreachable
	}
	return h.Writable.Stat(ctx, obj)
}

func (h hooked) Probe(ctx context.Context) (tiers.Space, error) {
	if h.refuses != nil && h.refuses() {
		return tiers.Space{}, tiers.ErrUnreachable
	}
	return h.Writable.Probe(ctx)
}

func (h hooked) Claim(ctx context.Context) (tiers.Space, error) {
	if h.refuses != nil && h.refuses() {
		return tiers.Space{}, tiers.ErrUnreachable
	}
	return h.Writable.Claim(ctx)
}

// hookMain changes a volume as main sees it.
func (s *site) hookMain(volume string, h hooked) {
	s.open = func(group string, spec tiers.Spec, marker tiers.Marker) (tiers.Volume, error) {
		v, err := tiers.Open(spec, marker)
		if err != nil || group != "main" || spec.Name != volume {
			return v, err
		}
		h := h
		h.Writable = v.(tiers.Writable)
		return h, nil
	}
}

func survivesAnInterruptedRemoval(s *site) {
	var hidden atomic.Bool
	s.hookMain("vault", hooked{hides: hidden.Load})
	s.start()
	s.apply("objectives: [{name: a, path: /, place_on: [slow, vault]}]")
	for g, name := range map[*group]string{s.main: "/ai/f", s.east: "/team/f"} {
		g.Write(name, "slow", "bytes")
		g.awaitOn(name, "slow vault")
	}
	// Main looks at the copy that stays only after east has given the volume up.
	hidden.Store(true)
	s.says(s.remove("slow").Notes, "repeat the command")
	s.main.Expect("/ai/f", "slow vault", "bytes")
	hidden.Store(false)
	s.main.restart()
	s.east.restart()
	s.east.awaitWarning("volume slow is removed, and not yet in main")
	if s.east.has("slow") || !s.main.Member("slow").Health().Draining {
		s.t.Fatalf("east has it: %t; main: %+v", s.east.has("slow"), s.main.Member("slow").Health())
	}
	if result := s.remove("slow"); !result.Done || strings.Contains(s.east.warnings(), "not yet in main") {
		s.t.Fatalf("%+v, %s", result, s.east.warnings())
	}
	s.main.Expect("/ai/f", "vault", "bytes")
	s.east.Expect("/team/f", "vault", "bytes")
}

func losesAndReplaces(s *site) {
	s.start()
	s.apply("objectives: [{name: a, path: /team/two, place_on: [fast, slow]}]")
	s.main.Write("/ai/one", "fast", "bytes")
	s.east.Write("/team/one", "fast", "bytes")
	s.east.Write("/team/two", "fast", "bytes")
	s.east.awaitOn("/team/two", "fast slow")
	old := s.east.Member("fast").ID
	s.swap("fast")
	refusal, err := s.main.client.Replace(s.ctx(), "fast")
	if s.must(err); refusal.Done || refusal.Left.Files != 2 {
		s.t.Fatalf("%+v", refusal)
	}

	s.east.stop()
	_, err = s.main.client.Lose(s.ctx(), "fast", false)
	s.says(err, "group east has not answered")
	if s.says(err, "use --force"); s.main.Member("fast").Health().Lost {
		s.t.Fatal("it is lost, and east was not heard")
	}
	_, err = s.main.client.Lose(s.ctx(), "fast", true)
	s.says(err, "the loss is on record, but group east has not answered")
	s.east.start()
	loss, err := s.main.client.Lose(s.ctx(), "fast", false)
	s.must(err)
	if got := fmt.Sprint(loss.Files); got != "[{/ai/one lost <nil> } {/team/one lost <nil> }]" {
		s.t.Fatal(got)
	}

	result, err := s.main.client.Replace(s.ctx(), "fast")
	s.must(err)
	if now := s.east.Member("fast").ID; !result.Done || now == old || now != s.main.Member("fast").ID {
		s.t.Fatalf("%+v; number %d became %d", result, old, now)
	}
	s.eventually("the copy to be made again", func() bool {
		for _, c := range s.east.Inode("/team/two").Copies {
			if uint32(c.Volume) == s.east.Member("fast").ID {
				return true
			}
		}
		return false
	})
}

func onlyMainMarksAndAllMustSeeItDown(s *site) {
	var away atomic.Bool
	away.Store(true)
	s.hookMain("slow", hooked{refuses: away.Load})
	s.main.launch()
	s.east.launch()
	s.east.Volumes.Settle(s.ctx())
	if entries, err := os.ReadDir(s.folder("slow")); err != nil || len(entries) > 0 || s.east.Member("slow").Health().Up {
		s.t.Fatalf("east has used it before main: %v: %v", entries, err)
	}
	away.Store(false)
	s.east.awaitUp("slow")

	away.Store(true)
	s.eventually("main to miss it", func() bool { return !s.main.Member("slow").Health().Up })
	_, err := s.main.client.Lose(s.ctx(), "slow", false)
	s.says(err, "is up for group east")
}

func followsMainsConfiguration(s *site) {
	s.start()
	s.text += fmt.Sprintf("- {name: extra, url: %q, tier: nas}\n", s.folder("extra"))
	s.edit("slow, tier: nas", "slow, tier: nas, capacity: 1GiB")
	s.main.restart()
	s.east.awaitUp("extra")
	s.east.awaitWarning("volume slow is as it was before")
	if s.east.restart(); s.east.Member("slow").Spec.Capacity != 1<<30 {
		s.t.Fatalf("%+v", s.east.Member("slow").Spec)
	}
}

func adoptsOnce(s *site) {
	s.start()
	old := s.folder("old")
	for _, name := range []string{"f", "g"} {
		s.must(os.WriteFile(filepath.Join(old, name), []byte("bytes"), 0o644))
	}
	adopt := func(g *group, name, url, path string, takeOver bool) error {
		item := fmt.Appendf(nil, `{"name": %q, "url": %q, "tier": "nas"}`, name, url)
		_, err := g.mds.Adopt(s.ctx(), report.AdoptRequest{Volume: item, Path: path, TakeOver: &takeOver})
		return err
	}
	s.must(adopt(s.east, "old", old, "/team/old", true))
	s.eventually("the scan", func() bool {
		adoption, err := s.east.mds.Adoption(s.ctx(), "old", false)
		s.must(err)
		return !adoption.Ended.IsZero()
	})
	s.east.Expect("/team/old/f", "old", "bytes")
	if ours, theirs := s.east.Member("old"), s.main.Member("old"); ours.ID != theirs.ID || !ours.Health().TakeOver {
		s.t.Fatalf("number %d and %d, %+v", ours.ID, theirs.ID, ours.Health())
	}

	link := filepath.Join(s.dir, "link")
	s.must(os.Symlink(old, link))
	s.says(adopt(s.main, "old", old, "/ai/old", false), "is adopted into /team already")
	s.says(adopt(s.main, "twin", link, "/ai/old", false), "is volume old")
	if refusal := s.remove("old"); refusal.Done || refusal.Left.Files != 2 {
		s.t.Fatalf("%+v", refusal)
	}
	file := s.main.save()
	if s.must(adopt(s.east, "old", old, "/team/old", false)); s.east.Member("old").Health().TakeOver || s.main.Member("old").Health().TakeOver {
		s.t.Fatal("it is still taken over")
	}
	result, err := s.main.restore(file)
	s.must(err)
	s.says(result.Notes, "source old, of another group, is no longer taken over")
	s.main.start()
	if s.apply("objectives: []"); s.east.Member("old").Health().TakeOver { // which has east catch up
		s.t.Fatal("main's restore has taken it over again")
	}
	s.main.sound()
	s.east.sound()
}
