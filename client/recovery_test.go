package client_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestSmallFilesTakeOneCall(t *testing.T) {
	r := startCluster(t, folderVolume(t)).relay()
	c := dial(t, r.Addr().String(), "ai", client.Options{Connections: 1})
	must(t, c.MkdirAll("a/b", 0o755))
	wantCalls := func(what string, want int64, do func()) {
		before := r.calls.Load()
		if do(); r.calls.Load()-before != want {
			t.Errorf("%s took %d calls, want %d", what, r.calls.Load()-before, want)
		}
	}
	var names []string
	wantCalls("writing 24 files", 24, func() {
		for i := range 24 {
			names = append(names, fmt.Sprint("a/b/", i))
			must(t, c.WriteFile(names[i], seeded(1, 4096), 0o644))
		}
	})
	wantCalls("reading one", 1, func() { wantFile(t, c, names[0], seeded(1, 4096)) })
	wantCalls("reading all", 2, func() {
		for _, err := range c.ReadFiles(names) {
			must(t, err)
		}
	})
}

func TestAChangeHappensOnce(t *testing.T) {
	cl := startCluster(t, folderVolume(t))
	r := cl.relay()
	c := dial(t, r.Addr().String(), "ai", client.Options{Connections: 1})
	for _, how := range []struct{ delivered, restart bool }{{true, false}, {true, true}, {false, true}} {
		// Once the call has run, someone else makes the name that it took away.
		lose := func(marker []byte, remade string, call func() error) {
			t.Helper()
			r.trap.Store(&trap{marker, how.delivered, func() {
				if remade != "" && how.delivered {
					other := cl.dial(client.Options{})
					must(t, errors.Join(other.WriteFile(remade, []byte("new"), 0o644), other.Close()))
				}
				if how.restart {
					cl.restart(r)
				}
			}})
			if err := call(); err != nil || r.trap.Load() != nil {
				t.Fatalf("%+v: got %v, or the call was not seen", how, err)
			}
			if _, err := c.Lstat(remade); remade != "" && how.delivered {
				wantFile(t, c, remade, []byte("new"))
			} else if remade != "" {
				wantErr(t, err, syscall.ENOENT)
			}
		}
		name := func(s string) string { return fmt.Sprint(s, how) }
		lose([]byte(name("a")), "", func() error { return c.WriteFile(name("a"), []byte("old"), 0o644) })
		lose(opNamed(nfs4.OpRename, name("a")), name("a"), func() error { return c.Rename(name("a"), name("b")) })
		wantFile(t, c, name("b"), []byte("old"))
		lose(opNamed(nfs4.OpRemove, name("b")), name("b"), func() error { return c.Remove(name("b")) })
		lose([]byte{0, 0, 0, byte(nfs4.OpCreate), 0, 0, 0, 2}, "", func() error { return c.Mkdir(name("d"), 0o755) })
		lose([]byte(name("x")), "", func() error {
			f, err := c.OpenFile(name("d")+"/"+name("x"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if err != nil {
				return err
			}
			return f.Close()
		})
	}
}

func TestAStreamOutlastsARestart(t *testing.T) {
	t.Run("through the mds", func(t *testing.T) { streamAcrossRestart(t, startCluster(t, folderVolume(t))) })
	t.Run("by layout", func(t *testing.T) { streamAcrossRestart(t, startCluster(t, nfsVolume(t))) })
}

func streamAcrossRestart(t *testing.T, cl *cluster) {
	r := cl.relay()
	c, data := dial(t, r.Addr().String(), "ai", client.Options{}), seeded(5, 6<<20+17)
	f, err := c.Create("f")
	must(t, err)
	_, err = f.Write(data[:3<<20+5])
	must(t, err)
	cl.restart(r)
	_, err = f.Write(data[3<<20+5:])
	must(t, errors.Join(err, f.Close()))
	wantFile(t, cl.dial(client.Options{ThroughServer: true}), "f", data)
}

func TestLargeFilesFollowLayouts(t *testing.T) {
	cl := startCluster(t, nfsVolume(t))
	c, data := cl.dial(client.Options{}), seeded(6, 5<<20+1)
	must(t, c.WriteFile("f", data, 0o644))
	reader, err := c.OpenFile("f", os.O_RDONLY, 0)
	must(t, err)
	wantFile(t, c, "f", data)
	if read, written := cl.throughMDS(); read > 128<<10 || written > 0 {
		t.Errorf("the mds read %d bytes and wrote %d", read, written)
	}

	// An overwrite recalls the reader's layout, and waits for it.
	data = seeded(7, 2<<20)
	must(t, cl.dial(client.Options{ThroughServer: true}).WriteFile("f", data, 0o644))
	if _, written := cl.throughMDS(); written != int64(len(data)) {
		t.Errorf("the mds wrote %d bytes, want %d", written, len(data))
	}
	got := make([]byte, 3<<20)
	if n, _ := reader.ReadAt(got, 0); string(got[:n]) != string(data) {
		t.Errorf("the open file has %d bytes that are not the new ones", n)
	}
}

func TestAListedNameCannotLeaveItsFolder(t *testing.T) {
	r := startCluster(t, folderVolume(t)).relay()
	c := dial(t, r.Addr().String(), "ai", client.Options{})
	must(t, c.WriteFile("innocent", nil, 0o644))
	r.garble.Store(&[2]string{"innocent", "../../up"})
	entries, err := c.ReadDir(".")
	if wantErr(t, err, syscall.EIO); len(entries) > 0 {
		t.Errorf("listed %v", entries)
	}
}

// silentServer answers no read, and says when it has been asked.
type silentServer struct {
	nfs4client.DataServer
	asked chan struct{}
}

func (s silentServer) Read(ctx context.Context, _ nfs4client.Mirror, _ []byte, _ int64) (int, error) {
	select {
	case s.asked <- struct{}{}:
		<-ctx.Done()
		return 0, ctx.Err()
	default: // later calls go through the mds
		return 0, nfs4client.ErrBarred
	}
}

func TestARecallEndsCallsToASilentDataServer(t *testing.T) {
	cl := startCluster(t, nfsVolume(t))
	writer, silent := cl.dial(client.Options{ThroughServer: true}), silentServer{asked: make(chan struct{}, 1)}
	must(t, writer.WriteFile("f", []byte("old"), 0o644))
	reader, err := nfs4client.Mount(t.Context(), nfs4client.Options{
		Config: nfs4client.Config{Addr: cl.NFSAddr.String(), Owner: "reader", Cred: rpc.Cred{Flavor: rpc.AuthSys}}, Root: "ai",
		DataServer: func(nfs4client.Device) (nfs4client.DataServer, error) { return silent, nil }, NoDelegations: true,
	})
	must(t, err)
	defer reader.Abandon()
	read := make(chan error, 1)
	go func() {
		_, err := reader.ReadFile(t.Context(), "f")
		read <- err
	}()
	testenv.Eventually(t, "the read to hang", func() bool { return len(silent.asked) > 0 })
	must(t, writer.WriteFile("f", []byte("new"), 0o644))
	testenv.Eventually(t, "the read to end", func() bool { return len(read) > 0 })
	must(t, <-read)
}

func TestWaitingEnds(t *testing.T) {
	cl := startCluster(t, folderVolume(t))
	c := cl.dial(client.Options{Timeout: time.Second})
	f, err := c.Create("f")
	must(t, err)
	must(t, cl.Close())
	_, err = f.Write([]byte("never sent"))
	must(t, err)
	wantErr(t, f.Sync(), syscall.ETIMEDOUT)
	_, err = f.Write([]byte("more"))
	wantErr(t, err, syscall.ETIMEDOUT)
	wantErr(t, c.Close(), syscall.ETIMEDOUT)

	_, err = client.Dial(t.Context(), cl.NFSAddr.String(), "ai", client.Options{})
	wantErr(t, err, syscall.ECONNREFUSED)
}
