package sim

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/testenv"
)

const minCrashes = 1000

// durableSteps are all the kinds of step that the store and a volume have.
var durableSteps = []string{"commit", "claim", "create", "write", "sync", "truncate", "stamp", "setowner", "put", "remove"}

// TestCrash runs each story once to list the durable steps that it takes and sets off, and then
// crashes it before and after each of them.
func TestCrash(t *testing.T) {
	seed := testenv.Seed(t)
	var count tally
	var running sync.WaitGroup
	places := make(chan struct{}, 8) // they mostly wait, so more run at once than t.Parallel would allow
	var ran, all atomic.Int64
	run := func(name string, test func(*testing.T, *rand.Rand)) {
		rng := rand.New(rand.NewPCG(seed, uint64(all.Add(1))))
		places <- struct{}{}
		running.Go(func() {
			defer func() { <-places }()
			t.Run(name, func(t *testing.T) {
				ran.Add(1)
				test(t, rng)
			})
		})
	}
	for _, comesBack := range []bool{false, true} {
		for _, s := range stories {
			name := s.name + map[bool]string{true: ", client comes back", false: ", client dies"}[comesBack]
			run(name, func(t *testing.T, rng *rand.Rand) {
				newSweep(t, s, comesBack, rng, &count).run(minCrashes/(2*len(stories)) + 1)
			})
		}
	}
	run("first start", func(t *testing.T, _ *rand.Rand) { crashFirstStart(t, &count) })
	running.Wait()

	t.Logf("%d crashes: %v", count.total, count.byStep)
	if t.Failed() || ran.Load() < all.Load() { // some were not selected
		return
	}
	if count.total < minCrashes {
		t.Errorf("only %d crashes", count.total)
	}
	for _, step := range durableSteps {
		if count.byStep[step] == 0 || count.byStep[step+" done"] == 0 {
			t.Errorf("no crash came before, or none after, a %s", step)
		}
	}
}

type tally struct {
	mu     sync.Mutex
	total  int
	byStep map[string]int
}

func (t *tally) add(step string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byStep == nil {
		t.byStep = make(map[string]int)
	}
	t.total++
	t.byStep[step]++
}

// point is the nth step of its kind. Counting by kind keeps background work from shifting the rare ones.
type point struct {
	step string
	nth  int
}

// never is a point that does not come.
var never point

// trap is a crash that waits for its point.
type trap struct {
	at     point
	sprung atomic.Bool

	mu     sync.Mutex
	counts map[string]int
	passed []point
}

// crashAt makes a durable step fail, and every one after it. From then on, no reply reaches a client.
func (c *cluster) crashAt(at point) *trap {
	tr := &trap{at: at, counts: make(map[string]int)}
	c.onStep.Store(new(func(step string) error {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.counts[step]++
		if here := (point{step, tr.counts[step]}); here != at && !tr.sprung.Load() {
			tr.passed = append(tr.passed, here)
			return nil
		}
		c.cutOff()
		tr.sprung.Store(true)
		return errCrashed
	}))
	return tr
}

// awaitCrash stops the mds once the trap has sprung, or else once there is nothing left to wait for.
func (c *cluster) awaitCrash(tr *trap, count *tally, pending func() error) {
	c.t.Helper()
	c.await(func() error {
		if tr.sprung.Load() {
			return nil
		}
		return pending()
	})
	if c.stop(); tr.sprung.Load() {
		count.add(tr.at.step)
	}
}

func crashFirstStart(t *testing.T, count *tally) {
	crash := func(t *testing.T, at point) *trap {
		c := newCluster(t, longLease)
		tr := c.crashAt(at)
		if err := c.start(); !tr.sprung.Load() {
			c.must(err)
		}
		c.awaitCrash(tr, count, c.volumesDown)
		c.crashVolumes()
		c.must(c.start())
		c.await(c.volumesDown)
		cl := c.mount("gpu1")
		c.must(cl.WriteFile(c.ctx, "a", []byte("first")))
		c.holds(cl, "a", []byte("first"))
		c.finish()
		return tr
	}
	for _, at := range crash(t, never).passed {
		if !strings.HasPrefix(at.step, "create") { // the pools are a story of their own
			t.Run(fmt.Sprint(at.step, " ", at.nth), func(t *testing.T) { crash(t, at) })
		}
	}
}

// world is the files in the share.
type world map[string][]byte

func (w world) differs(want world) (err error) {
	got, wanted := slices.Sorted(maps.Keys(w)), slices.Sorted(maps.Keys(want))
	if !slices.Equal(got, wanted) {
		return fmt.Errorf("the files are %v, not %v", got, wanted)
	}
	for _, name := range got {
		if differs := difference(w[name], want[name]); differs != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, differs))
		}
	}
	return err
}

// sweep takes one cluster through all the crashes of one story.
type sweep struct {
	*cluster
	story     story
	comesBack bool
	rng       *rand.Rand
	count     *tally
	// The actor lives through the story. The witness always comes back.
	actor, witness *client
	world          world
}

func newSweep(t *testing.T, s story, comesBack bool, rng *rand.Rand, count *tally) *sweep {
	lease := shortLease // the grace period lasts as long for a client that has died
	if comesBack {
		lease = longLease
	}
	return startSweep(newCluster(t, lease), s, comesBack, rng, count)
}

func startSweep(c *cluster, s story, comesBack bool, rng *rand.Rand, count *tally) *sweep {
	// No volume goes down, and idle ticks would take most of the processor under the race detector.
	c.tick, c.probes = 3*tick, time.Hour
	c.must(c.start())
	c.await(c.volumesDown)
	c.apply(s.objective())
	return &sweep{
		cluster: c, story: s, comesBack: comesBack, rng: rng, count: count,
		actor: c.mount("gpu1", s.path), witness: c.mount("gpu2"), world: make(world),
	}
}

// run goes through the story's steps at least once, and again until it has crashed often enough.
func (s *sweep) run(quota int) {
	for crashes, lap := 0, 0; crashes < quota; lap++ {
		points := s.crashOnce(never).passed
		if len(points) == 0 {
			s.t.Fatal("the story has no durable step")
		}
		if s.story.packed && !slices.Contains(points, point{"put", 1}) {
			s.t.Fatal("no pack was rewritten")
		}
		for _, at := range points {
			if (lap == 0 || crashes < quota) && s.crashOnce(at).sprung.Load() {
				crashes++
			}
		}
	}
}

// prepare gives the story the files that it starts from, sealed and in place.
func (s *sweep) prepare() {
	if s.story.moveTo != "" {
		s.apply(s.story.objective())
	}
	needed := append([]string{"bystander"}, s.story.needs...)
	for _, name := range slices.Sorted(maps.Keys(s.world)) {
		if !slices.Contains(needed, name) {
			s.must(s.actor.Remove(s.ctx, name))
			delete(s.world, name)
		}
	}
	for _, name := range needed {
		if len(s.world[name]) == 0 {
			size := 100 + s.rng.IntN(4000)
			if s.story.packed {
				size = 1000 // so that what is left of the pack goes by the number of files
			}
			s.world[name] = noise(s.rng, size)
			s.must(s.actor.WriteFile(s.ctx, name, s.world[name]))
		}
	}
	for s.await(s.drained); s.story.packed && !s.shareAPack(needed); {
		for _, objective := range []string{looseOnNAS, packedOnNAS} {
			s.apply(objective)
			s.await(s.drained)
		}
	}
}

// crashOnce crashes at a point of the story, or after its end if the point does not come.
func (s *sweep) crashOnce(at point) *trap {
	s.watchdog.Reset(patience)
	s.prepare()
	before := s.look()
	tell := &telling{
		ctx: s.ctx, client: s.actor, rng: rand.New(rand.NewPCG(s.rng.Uint64(), 0)), leaseIsSafe: s.comesBack,
		acked: s.world, done: make(chan struct{}),
	}
	volumesCrash, reboots, again := s.rng.IntN(4) > 0, s.rng.IntN(4) == 0, s.inRecovery()
	passed := false
	defer func() {
		if !passed {
			s.t.Logf("crashed at %v, then at %v; volumes too: %t; client reboots: %t", at, again, volumesCrash, reboots)
		}
	}()
	pending := func() error {
		if err := tell.running(); err != nil {
			return err
		}
		return s.drained()
	}

	tr := s.crashAt(at)
	if s.story.moveTo != "" {
		_ = s.put(s.story.moveTo) // which may be what crashes
	}
	go tell.run(s.story.script)
	if s.awaitCrash(tr, s.count, pending); !s.comesBack {
		s.actor.Abandon()
		<-tell.done
	}
	if volumesCrash {
		s.crashVolumes()
	}
	if again != never {
		tr := s.crashAt(again)
		if err := s.start(); !tr.sprung.Load() {
			s.must(err)
		}
		s.awaitCrash(tr, s.count, pending)
		s.crashVolumes()
	}
	s.recover(reboots)
	<-tell.done
	s.judge(tell, before)
	passed = true
	return tr
}

// inRecovery now and then returns a point for a second crash.
func (s *sweep) inRecovery() point {
	if s.rng.IntN(10) > 0 {
		return never
	}
	if s.rng.IntN(2) == 0 {
		return point{pick(s.rng, []string{"commit", "commit done"}), 1 + s.rng.IntN(20)}
	}
	return point{pick(s.rng, []string{"sync", "stamp", "setowner", "put", "remove"}) + pick(s.rng, []string{"", " done"}), 1}
}

func (s *sweep) recover(reboots bool) {
	s.must(s.start())
	switch {
	case s.comesBack:
	case reboots:
		s.actor = s.mount("gpu1", s.story.path, rebooted(s.actor))
	default:
		s.actor = s.mount("gpu1", s.story.path)
	}
}

// judge looks at once, and again when recovery has ended.
func (s *sweep) judge(tell *telling, before view) {
	if tell.err != nil && (s.comesBack || !errors.Is(tell.err, nfs4client.ErrUnmounted)) {
		s.t.Fatalf("the story ended with: %v", tell.err)
	}
	first := s.look()
	if lost := first.files.differs(tell.acked); lost != nil {
		if tell.tried == nil {
			s.t.Fatalf("what was acknowledged is not there: %v", lost)
		}
		if partly := first.files.differs(tell.tried); partly != nil {
			s.t.Fatalf("neither as acknowledged (%v), nor as tried (%v)", lost, partly)
		}
	}
	s.finish()
	last := s.look()
	if err := last.files.differs(first.files); err != nil {
		s.t.Fatalf("recovery changed what had been seen: %v", err)
	}
	for name, was := range before.attrs {
		if !slices.Contains(tell.touched, name) && last.attrs[name] != was {
			s.t.Fatalf("%s was %v, and is %v", name, was, last.attrs[name])
		}
	}
	s.must(s.aligned(""))
	s.world = last.files
}

type view struct {
	files world
	attrs map[string]visible
}

// look has the witness stat and read every file.
func (s *sweep) look() view {
	v := view{make(world), make(map[string]visible)}
	entries, err := s.witness.ReadDir(s.ctx, "")
	s.must(err)
	for _, e := range entries {
		attrs := s.stat(s.witness, e.Name)
		v.attrs[e.Name] = visibleOf(attrs)
		if v.files[e.Name], err = s.witness.ReadFile(s.ctx, e.Name); err != nil || attrs.Size != int64(len(v.files[e.Name])) {
			s.t.Fatalf("%s has size %d, and %d bytes were read (%v)", e.Name, attrs.Size, len(v.files[e.Name]), err)
		}
	}
	return v
}

// repeated accepts the error that a client meets when it repeats, after a restart, what had been done.
func repeated(err error) error {
	if errors.Is(err, nfs4.ErrNoEnt) {
		return nil
	}
	return err
}
