package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/testenv"
)

const members = 12

func memberName(i int) string { return fmt.Sprintf("set/%d/f%d", i%2, i) }
func memberData(i int) []byte { return seeded(byte(i), 1+700*i) }

func memberNames() (names []string) {
	for i := range members {
		names = append(names, memberName(i))
	}
	return names
}

func (c *cluster) inode(name string) (ino *namespace.Inode) {
	shares, err := c.Namespace.Shares()
	must(c.t, err)
	must(c.t, c.Namespace.View(shares[0].ID, func(v *namespace.View) error {
		ino, err = v.Resolve(name)
		return err
	}))
	return ino
}

func (c *cluster) packOf(name string) uint64 { return c.inode(name).Copies[0].Pack }

func (c *cluster) align(objectives string) {
	_, err := c.Apply("test.yaml", []byte(objectives))
	must(c.t, err)
	outcome, err := c.Wait(c.t.Context(), "/ai", false, time.Minute)
	if err != nil || !outcome.Met {
		c.t.Fatalf("not aligned: %+v, %v", outcome, err)
	}
}

// startPacked returns a cluster whose members share one pack on this host, and their owner.
func startPacked(t *testing.T) (*cluster, *client.Client) {
	cl := startCluster(t, ownVolume(folderVolume(t)))
	cl.config.Shares[0].Secure = false // so that a test may be any user
	cl.restart(cl.relay())
	c := cl.dial(client.Options{})
	for _, dir := range []string{"set", "set/0", "set/1"} {
		must(t, errors.Join(c.Mkdir(dir, 0o755), c.Chmod(dir, 0o755)))
	}
	testenv.Eventually(t, "the files to share a pack", func() bool {
		cl.align("objectives: []")
		for i := range members {
			must(t, errors.Join(c.WriteFile(memberName(i), memberData(i), 0o644), c.Chmod(memberName(i), 0o644)))
		}
		cl.align("objectives: [{name: p, confine_to: disk, pack: true}]")
		pack := cl.packOf(memberName(0))
		return pack != 0 && !slices.ContainsFunc(memberNames(), func(name string) bool { return cl.packOf(name) != pack })
	})
	return cl, c
}

// outcomes are what ReadFiles should give: for each name, bytes or an error.
type outcomes map[string]struct {
	data []byte
	err  error
}

func allMembers() outcomes {
	want := make(outcomes)
	for i := range members {
		want.set(memberName(i), memberData(i), nil)
	}
	return want
}

func (o outcomes) set(name string, data []byte, err error) {
	entry := o[name]
	entry.data, entry.err = data, err
	o[name] = entry
}

// check reads each name often enough to fill several calls.
func (o outcomes) check(t *testing.T, c *client.Client, times int) {
	t.Helper()
	var names []string
	for range times {
		for name := range o {
			names = append(names, name)
		}
	}
	for file, err := range c.ReadFiles(names) {
		if want := o[names[0]]; file.Name != names[0] || !errors.Is(err, want.err) || !bytes.Equal(file.Data, want.data) {
			t.Fatalf("for %s: got %d bytes of %s and %v, want %d and %v", names[0], len(file.Data), file.Name, err, len(want.data), want.err)
		}
		names = names[1:]
	}
	if len(names) > 0 {
		t.Fatalf("%d names were left out", len(names))
	}
}

// carries returns how many bytes the mds reads during fn.
func (c *cluster) carries(fn func()) int64 {
	before, _ := c.throughMDS()
	fn()
	after, _ := c.throughMDS()
	return after - before
}

func TestPackedFilesAreReadFromThePackAndNeverStale(t *testing.T) {
	cl, c := startPacked(t)
	want, other, first := allMembers(), cl.dial(client.Options{ThroughServer: true}), cl.packOf(memberName(11))
	if n := cl.carries(func() { want.check(t, c, 300) }); n != 0 {
		t.Fatalf("the mds read %d bytes", n)
	}
	must(t, errors.Join(other.WriteFile(memberName(0), []byte("new"), 0o644), other.Remove(memberName(1)),
		other.Rename(memberName(2), memberName(3)), other.Symlink("set/0", "link")))
	open, err := other.OpenFile(memberName(4), os.O_WRONLY, 0)
	must(t, err)
	_, err = open.Write([]byte("patch"))
	must(t, errors.Join(err, open.Sync()))
	want.set(memberName(0), []byte("new"), nil)
	want.set(memberName(1), nil, fs.ErrNotExist)
	want.set(memberName(2), nil, fs.ErrNotExist)
	want.set(memberName(3), memberData(2), nil)
	want.set(memberName(4), append([]byte("patch"), memberData(4)[5:]...), nil)
	want.set("link/f6", memberData(6), nil)
	want.set("set", nil, syscall.EISDIR)
	want.set("set/0/f6/", nil, fs.ErrInvalid)
	want.set("set/0/../0/f6", nil, fs.ErrInvalid)
	want.check(t, c, 2)
	must(t, open.Close())

	for _, i := range []int{5, 7, 8, 9, 10} {
		must(t, other.Remove(memberName(i)))
		want.set(memberName(i), nil, fs.ErrNotExist)
	}
	testenv.Eventually(t, "the pack to be rewritten", func() bool {
		want.check(t, c, 1)
		return cl.packOf(memberName(11)) != first
	})
	moved := outcomes{memberName(11): want[memberName(11)]}
	if n := cl.carries(func() { moved.check(t, c, 1) }); n != 0 {
		t.Errorf("the mds read %d bytes of the new pack", n)
	}
}

func TestAShortPackIsAnErrorAndNotShortFiles(t *testing.T) {
	cl, c := startPacked(t)
	packs, _ := filepath.Glob(fmt.Sprintf("%s/objects/*/%016x", cl.config.Volumes[0].URL, cl.packOf(memberName(0))))
	if len(packs) != 1 {
		t.Fatalf("the pack is at %q", packs)
	}
	must(t, os.Truncate(packs[0], 600))
	want := make(outcomes)
	want.set(memberName(11), nil, syscall.EIO)
	want.check(t, c, 32)
}

// stranger asks about packs as a user who owns none of the files.
type stranger struct {
	t     *testing.T
	cl    *cluster
	mount *nfs4client.Client
}

const strangerID = 54321

func newStranger(t *testing.T, cl *cluster) stranger {
	mount, err := nfs4client.Mount(t.Context(), nfs4client.Options{
		Config: nfs4client.Config{
			Addr: cl.NFSAddr.String(), Owner: bypass.OwnerPrefix + "x", Cred: rpc.Cred{Flavor: rpc.AuthSys, UID: strangerID, GID: strangerID},
		},
		Root: "ai", Bypass: true, DataServer: func(nfs4client.Device) (nfs4client.DataServer, error) { return nil, nfs4client.ErrBarred },
	})
	must(t, err)
	t.Cleanup(mount.Abandon)
	return stranger{t, cl, mount}
}

func (s stranger) locate(name string) []bypass.Pack {
	found, err := s.mount.Locate(s.t.Context(), []string{name})
	must(s.t, err)
	return found.Packs
}

// isLent reports whether the mds would let a mover pass the pack of the first member.
func (s stranger) isLent(change func(*bypass.Question)) bool {
	pack := s.locate(memberName(0))[0]
	q := bypass.Question{
		Request: bypass.Request{ClientID: s.mount.Session().Client.ClientID, Ticket: pack.Ticket[:]},
		Caller:  bypass.Caller{UID: strangerID, GID: strangerID}, Volume: pack.Volume,
	}
	if change != nil {
		change(&q)
	}
	mds, err := api.NewClient("http://"+s.cl.APIAddr.String(), s.cl.Token)
	must(s.t, err)
	verdict, err := mds.Vouch(s.t.Context(), q)
	must(s.t, err)
	return verdict.Refusal == "" && verdict.Object == pack.ID
}

func TestAPackIsLentOnlyToWhoMayReadAllOfIt(t *testing.T) {
	cl, owner := startPacked(t)
	s := newStranger(t, cl)
	for what, change := range map[string]func(*bypass.Question){
		"another user":   func(q *bypass.Question) { q.Caller.UID++ },
		"another client": func(q *bypass.Question) { q.Request.ClientID++ },
		"another ticket": func(q *bypass.Question) { q.Request.Ticket[0]++ },
		"another volume": func(q *bypass.Question) { q.Volume++ },
		"writing":        func(q *bypass.Question) { q.Request.Write = true },
	} {
		if s.isLent(change) {
			t.Errorf("lent for %s", what)
		}
	}
	for _, step := range []struct {
		mode          fs.FileMode
		located, lent bool
	}{{0o700, false, false}, {0o711, true, false}, {0o755, true, true}} {
		must(t, owner.Chmod("set/1", step.mode))
		if located, lent := len(s.locate(memberName(1))) > 0, s.isLent(nil); located != step.located || lent != step.lent {
			t.Errorf("with a folder of mode %o: located is %v, and lent is %v", step.mode, located, lent)
		}
	}
	// A dead member's bytes stay in the pack, and its folder may have been private.
	if must(t, owner.Remove(memberName(1))); s.isLent(nil) {
		t.Error("lent with a dead member")
	}
}

// TestPacksWithoutRoot runs itself again as nobody, before and after one member becomes private.
func TestPacksWithoutRoot(t *testing.T) {
	if address := os.Getenv("TERRACE_TEST_MDS"); address != "" {
		want := allMembers()
		if private := os.Getenv("TERRACE_TEST_PRIVATE"); private != "" {
			want.set(private, nil, syscall.EACCES)
		}
		want.check(t, dial(t, address, "ai", client.Options{}), 3)
		return
	}
	if os.Geteuid() != 0 {
		testenv.Skip(t, "becoming another user needs root")
	}
	cl, root := startPacked(t)
	asNobody := func(private string) int64 {
		child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^TestPacksWithoutRoot$")
		child.Dir, child.Env = "/", []string{"TERRACE_TEST_MDS=" + cl.NFSAddr.String(), "TERRACE_TEST_PRIVATE=" + private, "GORACE=atexit_sleep_ms=0"}
		child.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		return cl.carries(func() {
			if out, err := child.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
		})
	}
	if n := asNobody(""); n != 0 {
		t.Errorf("the mds read %d bytes of a pack that is open to all", n)
	}
	must(t, root.Chmod(memberName(0), 0o600))
	var rest int64
	for i := 1; i < members; i++ {
		rest += 3 * int64(len(memberData(i)))
	}
	if n := asNobody(memberName(0)); n != rest {
		t.Errorf("the mds read %d bytes, not all %d, of a pack with a private member", n, rest)
	}
}
