package nfs3

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// The procedures are tested against real servers by the volume contract in package tiers.

func writeWords(w *xdr.Writer, words ...uint32) rpc.Status {
	for _, word := range words {
		w.Uint32(word)
	}
	return rpc.Success
}

func serve(t *testing.T, handler rpc.Handler) uint16 {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = rpc.Serve(t.Context(), l, handler) }()
	return uint16(l.Addr().(*net.TCPAddr).Port)
}

func TestMountByWayOfThePortmapper(t *testing.T) {
	mountd := serve(t, func(req *rpc.Request, w *xdr.Writer) rpc.Status {
		if req.Args.String(99) != "/nvme" {
			return writeWords(w, uint32(ErrAccess))
		}
		return writeWords(w, 0, 4, 0x726f6f74, 1, 1)
	})
	target := Target{
		Path: "/nvme",
		// Nothing listens at the first.
		Addresses: []netip.Addr{netip.MustParseAddr("127.0.20.49"), netip.MustParseAddr("127.0.0.1")},
		Port: serve(t, func(_ *rpc.Request, w *xdr.Writer) rpc.Status {
			return writeWords(w, 0, 0, 1<<30, 0, 0, 8192)
		}),
		portmapPort: serve(t, func(req *rpc.Request, w *xdr.Writer) rpc.Status {
			if r := req.Args; req.Program != 100000 || r.Uint32() != 100005 || r.Uint32() != 3 || r.Uint32() != 6 {
				return writeWords(w, 0)
			}
			return writeWords(w, uint32(mountd))
		}),
	}
	s, err := Mount(t.Context(), target)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if s.Root != "root" || s.ReadSize != MaxIO || s.WriteSize != 8192 || s.Addresses[0].Addr() != target.Addresses[1] {
		t.Errorf("got %+v", s)
	}

	target.Path = "/other"
	if _, err := Mount(t.Context(), target); !errors.Is(err, ErrAccess) || !strings.Contains(err.Error(), "is it exported") {
		t.Errorf("got %v", err)
	}
}

// scripted returns a session whose server answers every call with the same words, or never.
func scripted(t *testing.T, words ...uint32) *Session {
	near, far := net.Pipe()
	server := rpc.NewConn(far, func(req *rpc.Request, w *xdr.Writer) rpc.Status {
		if len(words) == 0 {
			<-req.Conn.Done()
		}
		return writeWords(w, words...)
	})
	t.Cleanup(server.Close)
	l := &link{Conn: rpc.NewConn(near, nil)}
	return &Session{small: l, bulk: l, ReadSize: 8, WriteSize: 8}
}

func TestNonsenseIsAnErrorRatherThanALoop(t *testing.T) {
	ctx, p := t.Context(), make([]byte, 4)
	_, emptyRead := scripted(t, 0, 0, 0, 0, 0).Read(ctx, "h", p, 0)
	_, longRead := scripted(t, 0, 0, 8, 1, 8, 1, 1).Read(ctx, "h", p, 0)
	_, emptyWrite := scripted(t, 0, 0, 0, 0, 2, 1, 1).Write(ctx, "h", p, 0, true)
	_, longWrite := scripted(t, 0, 0, 0, 5, 2, 1, 1).Write(ctx, "h", p, 0, true)
	_, endlessListing := scripted(t, 0, 0, 1, 1, 0, 0).ReadDir(ctx, "h")
	_, shortAttrs := scripted(t, 0, 1).GetAttr(ctx, "h")
	for i, err := range []error{emptyRead, longRead, emptyWrite, longWrite, endlessListing, shortAttrs} {
		if !errors.Is(err, ErrNoReply) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

func TestJukeboxEndsWithTheDefaultTimeout(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		start := time.Now()
		err := scripted(t, uint32(errJukebox)).Remove(t.Context(), "h", "name")
		if !errors.Is(err, ErrNotRun) || time.Since(start) != callTimeout {
			t.Fatalf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestOnlyALongSilenceEndsTheSession(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := scripted(t)
		for _, wantClosed := range []bool{false, false, true} {
			ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
			_, err := s.GetAttr(ctx, "h")
			cancel()
			if !errors.Is(err, ErrNoReply) || s.Closed() != wantClosed {
				t.Fatalf("got %v, and Closed is %v", err, s.Closed())
			}
		}
		if _, err := s.GetAttr(t.Context(), "h"); !errors.Is(err, ErrNotRun) {
			t.Fatalf("on a closed session: %v", err)
		}
	})
}
