package client_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/tiers"
)

// group is an NFS server with no policies, which knows of the shares "ai", "team" and "more".
type group struct {
	*nfs.Server
	t        *testing.T
	listener net.Listener
	address  string
	store    kv.Store
	disk     *memvol.Volume
	stop     func()
}

func newGroup(t *testing.T) *group {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	store, err := kv.OpenBolt(filepath.Join(t.TempDir(), "db"), kv.BoltOptions{Failpoint: func(string) error { return nil }})
	must(t, err)
	g := &group{t: t, listener: l, address: l.Addr().String(), store: store, disk: memvol.New(), stop: func() { _ = l.Close() }}
	t.Cleanup(func() {
		g.stop()
		must(t, store.Close())
	})
	return g
}

func (*group) Place(namespace.ShareID, []string, string, int64, ...namespace.VolumeID) (namespace.VolumeID, error) {
	return 1, nil
}

// serve starts it, with the groups that it takes for the owners of the three shares.
func (g *group) serve(owners ...*group) {
	ns, err := namespace.Open(g.store, time.Now)
	must(g.t, err)
	opts := nfs.Options{Namespace: ns, Volumes: tiers.NewSet(tiers.SetOptions{Log: rig.Quiet}), Placer: g, Group: g.address, Log: rig.Quiet}
	for i, name := range []string{"ai", "team", "more"} {
		share, err := ns.AddShare(name)
		must(g.t, err)
		if opts.Shares = append(opts.Shares, nfs.Share{ID: share.ID, Name: name}); owners[i] != g {
			opts.Shares[i].Elsewhere = netip.MustParseAddrPort(owners[i].address)
		}
	}
	opts.Volumes.Add(1, tiers.Spec{Name: "disk", Tier: tiers.NVMe}, g.disk, false)
	opts.Volumes.Settle(g.t.Context())
	g.Server, err = nfs.New(opts)
	must(g.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = g.Serve(ctx, g.listener) })
	g.stop = sync.OnceFunc(func() {
		cancel()
		serving.Wait()
		opts.Volumes.Close()
	})
}

var throughServer = client.Options{ThroughServer: true}

func twoGroups(t *testing.T) (main, east *group) {
	t.Parallel()
	main, east = newGroup(t), newGroup(t)
	main.serve(main, east, east)
	east.serve(main, east, east)
	return main, east
}

func wantClients(t *testing.T, g *group, want int) {
	t.Helper()
	if got := g.Stats().Clients; got != want {
		t.Errorf("a server has %d clients, want %d", got, want)
	}
}

func TestDialFollowsAReferral(t *testing.T) {
	main, east := twoGroups(t)
	c := dial(t, main.address, "team", throughServer)
	must(t, c.Mkdir("runs", 0o755))
	must(t, c.WriteFile("runs/f", []byte("east"), 0o644))
	wantClients(t, main, 0) // one that stayed would hold up its next start
	wantClients(t, east, 1)
	wantFile(t, dial(t, main.address, "/team/runs", throughServer), "f", []byte("east"))

	_, err := client.Dial(t.Context(), main.address, "/team/absent", throughServer)
	wantErr(t, err, fs.ErrNotExist)
	east.stop()
	if _, err := client.Dial(t.Context(), main.address, "team", throughServer); err == nil || !strings.Contains(err.Error(), east.address) {
		t.Errorf("with its group down: %v", err)
	}
}

func TestOneClientWalksThroughAllGroups(t *testing.T) {
	main, east := twoGroups(t)
	large := seeded(1, 1<<20)
	writer := dial(t, main.address, "/", throughServer)
	var writing sync.WaitGroup
	names := []string{"ai/f", "more/f", "team/f", "team/g"}
	for _, name := range names {
		writing.Go(func() {
			if err := writer.WriteFile(name, []byte(name), 0o644); err != nil {
				t.Error(err)
			}
		})
	}
	writing.Wait()
	must(t, writer.WriteFile("team/large", large, 0o644))
	must(t, writer.Symlink("../team/large", "ai/link"))
	wantClients(t, east, 1)
	must(t, writer.Close())
	wantClients(t, east, 0)

	// Each of these is the first call of its client to meet the referral.
	fresh := func() *client.Client { return dial(t, main.address, "/", throughServer) }
	wantFile(t, fresh(), "ai/link", large)
	for file, err := range fresh().ReadFiles(names) {
		if err != nil || string(file.Data) != file.Name {
			t.Errorf("%s holds %q: %v", file.Name, file.Data, err)
		}
	}
	wantErr(t, fresh().Rename("ai/f", "team/h"), syscall.EXDEV)
	wantErr(t, fresh().Rename("team/f", "ai/h"), syscall.EXDEV)
	must(t, fresh().Rename("team/g", "team/h"))
	must(t, fresh().Remove("more/f"))
	var walked []string
	must(t, fs.WalkDir(fresh(), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := e.Info()
		if err == nil && name != "." {
			walked = append(walked, fmt.Sprint(name, " ", info.Mode().String()[:1]))
		}
		return err
	}))
	if want := []string{"ai d", "ai/f -", "ai/link L", "more d", "team d", "team/f -", "team/h -", "team/large -"}; !slices.Equal(walked, want) {
		t.Errorf("walked %q", walked)
	}
}

func TestAGroupThatIsDownHidesNoOtherShare(t *testing.T) {
	main, east := twoGroups(t)
	east.stop()
	c := dial(t, main.address, "/", throughServer)
	if entries, err := c.ReadDir("."); err != nil || len(entries) != 3 {
		t.Errorf("listed %v: %v", entries, err)
	}
	if _, err := c.Stat("team/f"); !errors.Is(err, syscall.EIO) || !strings.Contains(err.Error(), east.address) {
		t.Errorf("in its share: %v", err)
	}
	must(t, c.WriteFile("ai/f", nil, 0o644))
}

func TestServersThatReferToEachOther(t *testing.T) {
	t.Parallel()
	main, east := newGroup(t), newGroup(t)
	main.serve(main, east, east)
	east.serve(main, main, east)
	_, atDial := client.Dial(t.Context(), main.address, "team", throughServer)
	_, later := dial(t, main.address, "/", throughServer).Stat("team")
	for _, err := range []error{atDial, later} {
		if err == nil || !strings.Contains(err.Error(), "refer to each other") {
			t.Errorf("got %v", err)
		}
	}
}
