package groups_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// site is a cluster of the groups main, with /ai, and east, with /team, on the folder volumes fast, slow and vault.
type site struct {
	t          *testing.T
	dir        string
	text       string // terrace.yaml
	main, east *group
	patience   time.Duration
	open       func(group string, spec tiers.Spec, marker tiers.Marker) (tiers.Volume, error)
}

// group is one mds. Its Rig is that of its latest run.
type group struct {
	rig.Rig
	site   *site
	name   string
	mds    *server.Server
	client *api.Client
}

// sites gives each an address of its own, so that no other test takes a port while its server is stopped.
var sites atomic.Int32

// each runs tests side by side, on one PostgreSQL.
func each(t *testing.T, tests map[string]func(*site)) {
	pg := testenv.Postgres(t, "max_connections=300")
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &site{t: t, dir: t.TempDir(), patience: time.Minute}
			s.main, s.east = s.newGroup("main"), s.newGroup("east")
			ip := fmt.Sprint("127.0.77.", sites.Add(1)%250+1)
			s.text = fmt.Sprintf(`data: data
store: %q
nfs: {listen: 127.0.0.1, lease: 30s}
backup: {to: vault}
delete_after: 0s
groups:
- {name: main, address: %[2]s, ports: {nfs: %[3]d, api: %[4]d}}
- {name: east, address: %[2]s, ports: {nfs: %[5]d, api: %[6]d}}
shares:
- {name: ai}
- {name: team, group: east}
volumes:
- {name: fast, url: %[7]s/fast, tier: nvme}
- {name: slow, url: %[7]s/slow, tier: nas}
- {name: vault, url: %[7]s/vault, tier: nas}
`, append(append([]any{pg.NewDatabase(t), ip}, freePorts(t, ip, 4)...), s.dir)...)
			for _, volume := range []string{"fast", "slow", "vault"} {
				s.folder(volume)
			}
			test(s)
		})
	}
}

func freePorts(t *testing.T, ip string, n int) (ports []any) {
	for seen := map[int]bool{}; len(ports) < n; {
		if port := testenv.FreePort(t, ip); !seen[port] {
			seen[port], ports = true, append(ports, port)
		}
	}
	return ports
}

func (s *site) newGroup(name string) *group {
	g := &group{Rig: rig.Rig{T: s.t}, site: s, name: name}
	s.t.Cleanup(g.stop)
	return g
}

func (s *site) ctx() context.Context { return s.t.Context() }

func (s *site) must(err error) {
	s.t.Helper()
	s.main.Must(err)
}

func (s *site) folder(name string) string {
	dir := filepath.Join(s.dir, name)
	s.must(os.MkdirAll(dir, 0o755))
	return dir
}

// edit changes the configuration, for the next start.
func (s *site) edit(from, to string) {
	s.t.Helper()
	if !strings.Contains(s.text, from) {
		s.t.Fatalf("the configuration has no %q", from)
	}
	s.text = strings.Replace(s.text, from, to, 1)
}

// splice replaces the text from one mark up to another.
func splice(text, from, to, with string) string {
	before, _, _ := strings.Cut(text, from)
	_, after, _ := strings.Cut(text, to)
	return before + with + to + after
}

func (s *site) start() {
	s.t.Helper()
	s.main.start()
	s.east.start()
}

func (s *site) eventually(what string, cond func() bool) {
	s.t.Helper()
	testenv.Eventually(s.t, what, cond)
}

// says fails the test unless something, as it prints, has the words.
func (s *site) says(got any, words string) {
	s.t.Helper()
	if text := fmt.Sprintf("%+v", got); !strings.Contains(text, words) {
		s.t.Fatalf("got %s, want %q in it", text, words)
	}
}

func (s *site) apply(objectives string) report.Objectives {
	s.t.Helper()
	result, err := s.main.client.Apply(s.ctx(), "test.yaml", []byte(objectives))
	s.must(err)
	return result
}

func (s *site) add(name string) {
	s.t.Helper()
	result, err := s.main.client.AddVolumes(s.ctx(), fmt.Appendf(nil, "{name: %s, url: %q, tier: nas}", name, s.folder(name)))
	if err != nil || !result.Done {
		s.t.Fatalf("add: %+v: %v", result, err)
	}
}

func (g *group) config() *config.Config {
	g.T.Helper()
	file := filepath.Join(g.site.dir, g.name+".yaml")
	g.Must(os.WriteFile(file, []byte(g.site.text), 0o600))
	c, err := config.Load(file)
	g.Must(err)
	c, err = c.ForGroup(g.name)
	g.Must(err)
	return c
}

func (g *group) options(ctx context.Context) server.Options {
	opts := server.Options{
		Config: g.config(), Log: rig.Quiet, Context: ctx, ProbeInterval: 200 * time.Millisecond, ProbeTimeout: time.Minute,
		Timing: policies.Timing{Tick: 100 * time.Millisecond, Settle: time.Millisecond, Backoff: 5 * time.Millisecond}, PeerPatience: g.site.patience,
	}
	if g.site.open != nil {
		opts.Open = func(spec tiers.Spec, marker tiers.Marker) (tiers.Volume, error) {
			return g.site.open(g.name, spec, marker)
		}
	}
	return opts
}

// refusal returns why the group does not start.
func (g *group) refusal(ctx context.Context) error {
	g.T.Helper()
	mds, err := server.Start(g.options(ctx))
	if err == nil {
		g.Must(mds.Close())
		g.T.Fatalf("group %s has started", g.name)
	}
	return err
}

// launch returns once the mds answers.
func (g *group) launch() {
	g.T.Helper()
	var err error
	g.mds, err = server.Start(g.options(g.site.ctx()))
	g.Must(err)
	g.Namespace, g.Volumes = g.mds.Namespace, g.mds.Volumes
	g.client, err = api.NewClient(g.mds.APIAddr.String(), g.mds.Token)
	g.Must(err)
}

// start also waits for the volumes, and for the first backup.
func (g *group) start() {
	g.T.Helper()
	g.launch()
	for _, m := range g.Volumes.All() {
		g.site.eventually(m.Spec.Name+" to be up", func() bool { return m.Health().Up || m.Health().Lost })
	}
	if g.mds.Target() != nil {
		g.site.eventually("a backup", func() bool { return !g.mds.LastBackup().Taken.IsZero() })
	}
}

func (g *group) stop() {
	if g.mds != nil {
		g.Must(g.mds.Close())
		g.mds = nil
	}
}

func (g *group) restart() {
	g.T.Helper()
	g.stop()
	g.start()
}

// has reports whether a volume is among the group's.
func (g *group) has(volume string) bool {
	for _, m := range g.Volumes.All() {
		if m.Spec.Name == volume {
			return true
		}
	}
	return false
}

func (g *group) awaitUp(volume string) {
	g.T.Helper()
	g.site.eventually(volume+" to be up for "+g.name, func() bool { return g.has(volume) && g.Member(volume).Health().Up })
}

func (g *group) awaitOn(name, on string) {
	g.T.Helper()
	g.site.eventually(name+" to be on "+on, func() bool { return g.On(name) == on })
}

func (g *group) warnings() string {
	status, err := g.mds.Status()
	g.Must(err)
	return strings.Join(status.Warnings, "\n")
}

func (g *group) awaitWarning(words string) {
	g.T.Helper()
	g.site.eventually("a warning that "+words, func() bool { return strings.Contains(g.warnings(), words) })
}

func (g *group) sound() {
	g.T.Helper()
	if result, err := g.mds.Check(g.site.ctx()); err != nil || !result.Sound {
		g.T.Fatalf("check of %s: %q: %v", g.name, result.Faults, err)
	}
}
