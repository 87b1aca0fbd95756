package nfs

import (
	"context"
	"fmt"
	"testing"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// FuzzCompound sends arbitrary operations, after some that make an open file and its stateid the
// current ones. The server must not panic, must keep to the size of a record, and must leave its
// metadata sound.
func FuzzCompound(f *testing.F) {
	for op, run := range operations {
		if run != nil {
			f.Add(uint8(1), append(words(uint32(op)), make([]byte, 96)...))
			f.Add(uint8(2), append(words(uint32(op), 1, 0, 0, 0, 0, 1, 0, 1), words(make([]uint32, 16)...)...))
		}
	}
	const current, name = 1, 'g' << 24
	f.Add(uint8(2), words(uint32(nfs4.OpWrite), current, 0, 0, 0, 0, 9, 2, 1, name, uint32(nfs4.OpGetAttr), 3, 1<<32-1, 0x3ebeffff, 1<<32-1))
	f.Add(uint8(1), words(uint32(nfs4.OpLayoutGet), 0, 4, 2, 0, 0, 1<<32-1, 1<<32-1, 0, 0, current, 0, 0, 0, 4096))
	f.Add(uint8(1), words(uint32(nfs4.OpLock), 2, 0, 0, 0, 0, 9, 1, 0, current, 0, 0, 0, 0, 0, 0, 1, name))
	f.Add(uint8(1), words(uint32(nfs4.OpSetAttr), current, 0, 0, 0, 2, 1<<4, 1<<1, 12, 0, 5, 0o600))
	f.Add(uint8(3), words(uint32(nfs4.OpRestoreFH), uint32(nfs4.OpRename), 1, 'f'<<24, 1, name, uint32(nfs4.OpReadDir), 0, 0, 0, 0, 0, 999, 1, 2))

	var z *fuzzer
	f.Fuzz(func(t *testing.T, count uint8, ops []byte) {
		if z == nil || z.runs == 500 { // state piles up, so start afresh now and then
			z.close()
			z = newFuzzer(t)
		}
		z.run(t, uint32(count), ops)
	})
	z.close()
}

func words(values ...uint32) []byte {
	var w xdr.Writer
	for _, v := range values {
		w.Uint32(v)
	}
	return w.Bytes()
}

// fuzzer is a server that outlives the test that made it.
type fuzzer struct {
	testing.TB
	cleanups []func()
	client   client
	runs     int
	sequence uint32
}

func (z *fuzzer) Cleanup(fn func())        { z.cleanups = append(z.cleanups, fn) }
func (z *fuzzer) Context() context.Context { return context.Background() }
func (z *fuzzer) Helper()                  {}
func (z *fuzzer) Error(args ...any)        { panic(fmt.Sprint(args...)) }
func (z *fuzzer) Fatal(args ...any)        { z.Error(args...) }

func newFuzzer(t *testing.T) *fuzzer {
	z, volume := &fuzzer{TB: t}, memvol.New()
	volume.SetCapacity(8 << 20)
	z.client = newFixture(z, setup{volume: volume}).dial(nc.Config{Owner: "fuzz", NoBackChannel: true}).ready()
	return z
}

func (z *fuzzer) close() {
	for z != nil && len(z.cleanups) > 0 {
		last := len(z.cleanups) - 1
		z.cleanups[last]()
		z.cleanups = z.cleanups[:last]
	}
}

// run calls the handler itself, since a connection would turn a panic into a log line.
func (z *fuzzer) run(t *testing.T, count uint32, ops []byte) {
	z.runs++
	z.sequence++
	session := z.client.session
	const spareSlot, preamble = 7, 5
	var args, reply xdr.Writer
	defer reply.Release()
	args.Fixed(words(0, 2, preamble+count, uint32(nfs4.OpSequence)))
	args.Fixed(session.ID[:])
	args.Fixed(words(z.sequence, spareSlot, spareSlot, 0, uint32(nfs4.OpPutRootFH), uint32(nfs4.OpLookup)))
	args.String("ai")
	args.Fixed(words(uint32(nfs4.OpSaveFH), uint32(nfs4.OpOpen), 0, uint32(nfs4.ShareBoth), 0, 0, 0, 0, 1, nfs4.CreateUnchecked, 0, 0, nfs4.ClaimNull))
	args.String("f")
	body := append(args.Bytes(), ops...)

	impatient, cancel := context.WithCancel(context.Background())
	cancel()
	z.client.server.handler(impatient)(&rpc.Request{
		Conn: session.Conn().Conn, Program: nfs4.Program, Version: nfs4.Version, Procedure: nfs4.ProcCompound,
		Cred: rootUser, Args: xdr.NewReader(body), Size: len(body),
	}, &reply)
	if reply.Len() > rpc.MaxRecord+64 || reply.Len()%4 != 0 {
		t.Fatalf("the reply has %d bytes", reply.Len())
	}
	r := xdr.NewReader(reply.Bytes())
	if r.Fixed(8); r.Uint32() <= 1 { // SEQUENCE failed, or nothing ran
		z.sequence--
	}
}
