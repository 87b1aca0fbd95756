package client_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// ownVolume is a volume on this host.
func ownVolume(spec tiers.Spec) tiers.Spec {
	spec.Tier, spec.Host = tiers.NVMe, "here"
	return spec
}

// holdsObject reports whether this process has open a file of the volume, deleted or not, with some size.
func holdsObject(volume tiers.Spec, size int) bool {
	folder, _, _ := strings.Cut(filepath.Base(volume.URL), "?")
	fds, _ := filepath.Glob("/proc/self/fd/*")
	return slices.ContainsFunc(fds, func(fd string) bool {
		target, _ := os.Readlink(fd)
		info, err := os.Stat(fd)
		return err == nil && info.Size() == int64(size) && strings.Contains(target, folder+"/objects/")
	})
}

func TestAFileByDescriptor(t *testing.T) {
	testFileLikeLocal(t, startCluster(t, ownVolume(folderVolume(t))).dial(client.Options{}))
}

func TestLargeFilesOnThisHostGoByDescriptor(t *testing.T) {
	for name, spec := range map[string]func(testing.TB) tiers.Spec{"folder": folderVolume, "export": nfsVolume} {
		t.Run(name, func(t *testing.T) {
			volume := ownVolume(spec(t))
			cl := startCluster(t, volume)
			c, data := cl.dial(client.Options{}), seeded(8, 3<<20+1)
			must(t, c.WriteFile("f", data, 0o644))
			f, err := c.Open("f")
			must(t, err)
			if got, err := io.ReadAll(f); err != nil || string(got) != string(data) {
				t.Errorf("read %d bytes, and %v", len(got), err)
			}
			if read, written := cl.throughMDS(); read+written > 0 || !holdsObject(volume, len(data)) {
				t.Errorf("the mds read %d bytes and wrote %d, or no descriptor is held", read, written)
			}
			must(t, cl.dial(client.Options{ThroughServer: true}).WriteFile("f", []byte("new"), 0o644))
			testenv.Eventually(t, "the recall to close the descriptor", func() bool { return !holdsObject(volume, len(data)) })
		})
	}
}

func TestAFencedWriterLosesNothingAndSpoilsNothing(t *testing.T) {
	volume := ownVolume(folderVolume(t))
	cl := startCluster(t, volume)
	r := cl.relayWithShortLease()
	c, data := dial(t, r.Addr().String(), "ai", client.Options{Connections: 1}), seeded(9, 2<<20)
	f, err := c.OpenFile("f", os.O_RDWR|os.O_CREATE, 0o644)
	must(t, err)
	_, err = f.Write(data[:1<<20])
	must(t, errors.Join(err, f.Sync()))
	if !holdsObject(volume, 1<<20) {
		t.Fatal("no descriptor was borrowed")
	}

	// The client is cut off at its next renewal, and keeps its descriptor.
	heal := r.cutOff()
	defer heal()
	testenv.Eventually(t, "the file to be sealed in a fresh object", func() bool {
		where, err := cl.Where(t.Context(), "/ai/f")
		return err == nil && where.Aligned
	})
	_, err = f.Write(data[1<<20:])
	must(t, err)
	testenv.Eventually(t, "the stray write", func() bool { return holdsObject(volume, len(data)) })
	other := cl.dial(client.Options{ThroughServer: true})
	wantFile(t, other, "f", data[:1<<20])

	heal()
	must(t, f.Close())
	wantFile(t, other, "f", data)
}

func TestTheMDSVouchesOnlyForTheHolder(t *testing.T) {
	cl := startCluster(t, ownVolume(folderVolume(t)))
	cl.config.Shares[0].Secure = false // so that this test may be any user
	cl.restart(cl.relay())
	owner := cl.dial(client.Options{ThroughServer: true})
	must(t, errors.Join(owner.WriteFile("f", []byte("x"), 0o600), owner.Chmod("f", 0o640)))
	group := uint32(os.Getegid())
	user := rpc.Cred{Flavor: rpc.AuthSys, UID: 54321, GID: group}
	mount, err := nfs4client.Mount(t.Context(), nfs4client.Options{
		Config: nfs4client.Config{Addr: cl.NFSAddr.String(), Owner: bypass.OwnerPrefix + "x", Cred: user}, Root: "ai",
	})
	must(t, err)
	defer mount.Abandon()
	f, err := mount.Open(t.Context(), "f", os.O_RDONLY, 0)
	must(t, err)
	get := nfs4client.At(f.Handle())
	layout := get.LayoutGet(f.StateID(), nfs4.IORead)
	must(t, mount.Do(t.Context(), get))

	mds, err := api.NewClient("http://"+cl.APIAddr.String(), cl.Token)
	must(t, err)
	vouched := func(change func(*bypass.Question)) bool {
		q := bypass.Question{
			Request: bypass.Request{ClientID: mount.Session().Client.ClientID, Handle: []byte(f.Handle()), Layout: layout.StateID},
			Caller:  bypass.Caller{UID: user.UID, GID: 54321, Groups: []uint32{group}}, Volume: cl.Volumes.All()[0].ID,
		}
		change(&q)
		verdict, err := mds.Vouch(t.Context(), q)
		must(t, err)
		return verdict.Refusal == "" && verdict.Object != 0
	}
	if !vouched(func(*bypass.Question) {}) {
		t.Fatal("the holder is refused")
	}
	for what, change := range map[string]func(*bypass.Question){
		"another user":          func(q *bypass.Question) { q.Caller.UID++ },
		"a group only claimed":  func(q *bypass.Question) { q.Caller.Groups = nil },
		"writing":               func(q *bypass.Question) { q.Request.Write = true },
		"another volume":        func(q *bypass.Question) { q.Volume++ },
		"another file":          func(q *bypass.Question) { q.Request.Handle = []byte(mount.Root()) },
		"an open, not a layout": func(q *bypass.Question) { q.Request.Layout = f.StateID() },
	} {
		if vouched(change) {
			t.Errorf("vouched for %s", what)
		}
	}
}

// TestWithoutRoot runs itself again as nobody, who can open nothing in the volume.
func TestWithoutRoot(t *testing.T) {
	if address := os.Getenv("TERRACE_TEST_MDS"); address != "" {
		c, data := dial(t, address, "ai", client.Options{}), seeded(10, 1<<20)
		must(t, c.WriteFile("mine", data, 0o400))
		wantFile(t, c, "mine", data)
		_, err := c.Open("private")
		wantErr(t, err, syscall.EACCES)
		return
	}
	if os.Geteuid() != 0 {
		testenv.Skip(t, "becoming another user needs root")
	}
	cl := startCluster(t, ownVolume(folderVolume(t)))
	root := cl.dial(client.Options{})
	must(t, errors.Join(root.Chmod(".", 0o777), root.WriteFile("private", nil, 0o600)))
	child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^TestWithoutRoot$")
	child.Dir, child.Env = "/", []string{"TERRACE_TEST_MDS=" + cl.NFSAddr.String(), "GORACE=atexit_sleep_ms=0"}
	child.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534, Groups: []uint32{7}}}
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	mine, err := root.Stat("mine")
	must(t, err)
	if read, written := cl.throughMDS(); read > 128<<10 || written > 0 || mine.Sys().(*syscall.Stat_t).Uid != 65534 {
		t.Errorf("the mds read %d bytes and wrote %d, of a file with %+v", read, written, mine.Sys())
	}
}
