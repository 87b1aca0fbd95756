package rpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/buildbarn/go-xdr/pkg/protocols/rpcv2"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/xdr"
)

func echo(req *Request, reply *xdr.Writer) Status {
	reply.Opaque(req.Args.Opaque(MaxRecord))
	if req.Args.Err() != nil {
		return GarbageArguments
	}
	return Success
}

func callEcho(ctx context.Context, c *Conn, data []byte) (got []byte, err error) {
	err = c.Call(ctx, Call{
		Args:   func(w *xdr.Writer) { w.Uint32(uint32(len(data))) },
		Bulk:   data,
		Result: func(r *xdr.Reader) { got = slices.Clone(r.Opaque(MaxRecord)) },
	})
	return got, err
}

func pair(t *testing.T, near, far Handler) (*Conn, *Conn) {
	a, b := net.Pipe()
	ca, cb := NewConn(a, near), NewConn(b, far)
	t.Cleanup(ca.Close)
	t.Cleanup(cb.Close)
	return ca, cb
}

// rawPeer returns the other end of a connection that echo serves.
func rawPeer(t *testing.T) (net.Conn, *Conn) {
	a, b := net.Pipe()
	c := NewConn(b, echo)
	t.Cleanup(c.Close)
	return a, c
}

func words(values ...uint32) (b []byte) {
	for _, v := range values {
		b = binary.BigEndian.AppendUint32(b, v)
	}
	return b
}

func record(body []byte) []byte { return append(words(lastFragment|uint32(len(body))), body...) }

// callWith is a call to echo one word, with the given credential.
func callWith(cred ...uint32) []byte {
	return slices.Concat(words(7, msgCall, rpcVersion, 1, 1, 1), words(cred...), words(0, 0, 4, 42))
}

var echoed = words(7, msgReply, replyAccepted, 0, 0, uint32(Success), 4, 42)

func exchange(t *testing.T, peer net.Conn, input, want []byte) {
	t.Helper()
	go func() { _, _ = peer.Write(input) }()
	got := make([]byte, 4+len(want))
	if _, err := io.ReadFull(peer, got); err != nil || !bytes.Equal(got, record(want)) {
		t.Fatalf("got %x, %v; want %x", got, err, record(want))
	}
}

func TestCallsOverlapOnOneConnection(t *testing.T) {
	const calls = 64
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var arrived, callers sync.WaitGroup
	arrived.Add(calls)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() {
		served <- Serve(ctx, l, func(req *Request, reply *xdr.Writer) Status {
			arrived.Done()
			arrived.Wait() // none is answered until all are being served
			return echo(req, reply)
		})
	}()
	nc, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	c := NewConn(nc, nil)
	for i := range calls {
		callers.Go(func() {
			data := bytes.Repeat([]byte{byte(i)}, i*i*257)
			if got, err := callEcho(ctx, c, data); err != nil || !bytes.Equal(got, data) {
				t.Errorf("call %d got %d bytes, %v", i, len(got), err)
			}
		})
	}
	callers.Wait()
	stop()
	if err := <-served; err != nil {
		t.Error(err)
	}
	<-c.Done()
}

func TestHandlerCallsBack(t *testing.T) {
	client, _ := pair(t, echo, func(req *Request, reply *xdr.Writer) Status {
		got, err := callEcho(t.Context(), req.Conn, req.Args.Opaque(9))
		if err != nil {
			return SystemError
		}
		reply.Opaque(append(got, '!'))
		return Success
	})
	if got, err := callEcho(t.Context(), client, []byte("hi")); err != nil || string(got) != "hi!" {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestCredentialsArrive(t *testing.T) {
	want := Cred{Flavor: AuthSys, UID: 1200, GID: 50, Groups: []uint32{4, 5}, Machine: "gpu01"}
	var got Cred
	client, _ := pair(t, nil, func(req *Request, _ *xdr.Writer) Status {
		got = req.Cred
		return Success
	})
	if err := client.Call(t.Context(), Call{Cred: want}); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestAnotherDecoderReadsACall(t *testing.T) {
	peer, c := rawPeer(t)
	go func() {
		_ = c.Call(t.Context(), Call{Program: 3, Version: 4, Procedure: 5, Cred: Cred{Flavor: AuthSys, UID: 6, Machine: "a"}})
	}()
	var msg rpcv2.RpcMsg
	var sys rpcv2.AuthsysParms
	_, markErr := io.CopyN(io.Discard, peer, 4)
	if _, err := msg.ReadFrom(peer); err != nil || markErr != nil {
		t.Fatal(markErr, err)
	}
	call := msg.Body.(*rpcv2.RpcMsgBody_CALL).Cbody
	_, err := sys.ReadFrom(bytes.NewReader(call.Cred.Body))
	if err != nil || call.Prog != 3 || call.Vers != 4 || call.Proc != 5 || sys.Uid != 6 || sys.Machinename != "a" {
		t.Fatalf("decoded %+v with %+v, %v", call, sys, err)
	}
}

func TestFragmentsAreJoined(t *testing.T) {
	peer, _ := rawPeer(t)
	body := callWith(0, 0)
	exchange(t, peer, slices.Concat(words(5), body[:5], words(0), record(body[5:])), echoed)
}

func TestBadCallsGetTheProtocolsError(t *testing.T) {
	badCred := words(7, msgReply, replyDenied, deniedAuth, authBadCred)
	peer, _ := rawPeer(t)
	for _, c := range [][2][]byte{
		{callWith(6, 0), badCred},                // RPCSEC_GSS
		{callWith(1, 8, 0, 0), badCred},          // AUTH_SYS cut short
		{callWith(1, 404), badCred},              // a body over the limit
		{words(7, msgCall, rpcVersion), badCred}, // no header at all
		{callWith(append([]uint32{1, 88, 0, 0, 0, 0, 17}, make([]uint32, 17)...)...), badCred}, // too many groups
		{words(7, msgCall, 3), words(7, msgReply, replyDenied, deniedVersion, 2, 2)},
		{callWith(0, 0)[:44], words(7, msgReply, replyAccepted, 0, 0, uint32(GarbageArguments))},
		{callWith(0, 0), echoed}, // and the connection still works
	} {
		exchange(t, peer, record(c[0]), c[1])
	}
}

var malformed = map[string][]byte{
	"oversized":          words(lastFragment | MaxRecord + 1),
	"huge":               words(0xffffffff),
	"oversized in parts": slices.Concat(words(8, 0, 0), words(MaxRecord-7)),
	"endless fragments":  make([]byte, 4*maxFragments),
	"tiny":               record(words(7)),
	"unknown type":       record(words(7, 2, 0)),
	"stalled":            record(callWith(0, 0))[:9],
}

func TestMalformedRecordEndsTheConnection(t *testing.T) {
	for name, input := range malformed {
		bubble.Test(t, func(t *testing.T) {
			peer, c := rawPeer(t)
			_, _ = peer.Write(input)
			if synctest.Wait(); c.Err() == nil && name != "stalled" {
				t.Errorf("%s: the connection is still open", name)
			}
			if reply, _ := io.ReadAll(peer); len(reply) > 0 || !errors.Is(c.Err(), ErrClosed) {
				t.Errorf("%s: got %x, %v", name, reply, c.Err())
			}
		})
	}
}

func TestAbandonedCallDoesNotDisturbTheNext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	release := make(chan struct{})
	client, server := pair(t, nil, func(req *Request, reply *xdr.Writer) Status {
		cancel()
		<-release
		return echo(req, reply)
	})
	if _, err := callEcho(ctx, client, []byte("late")); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	close(release)
	if got, err := callEcho(t.Context(), client, []byte("next")); err != nil || string(got) != "next" {
		t.Fatalf("got %q, %v", got, err)
	}
	_, err := callEcho(t.Context(), server, nil)
	if refused, ok := errors.AsType[*RefusedError](err); !ok || refused.Status != ProgramUnavailable {
		t.Fatalf("calling a peer with no handler: %v", err)
	}
}

func TestPanicCostsOnlyTheConnection(t *testing.T) {
	client, _ := pair(t, nil, func(*Request, *xdr.Writer) Status { panic("on purpose") })
	if err := client.Call(t.Context(), Call{}); !errors.Is(err, ErrClosed) {
		t.Fatalf("got %v", err)
	}
}
