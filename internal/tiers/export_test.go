package tiers_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tiers/internal/volumetest"
	"github.com/terracefs/terrace/internal/xdr"
)

const (
	procSetAttr, procRead, procWrite, procCreate, procRemove, procFSInfo, procCommit = 2, 6, 7, 8, 12, 19, 21

	statusPerm, statusNoSpace, statusQuota, statusJukebox = 1, 28, 69, 10008

	// Positions in messages, given the test server's handles of four bytes.
	countInArgs   = 16 // of READ and WRITE
	dataInWrite   = 28
	attrsInResult = 4 + 4 + 84 // the status and post_op_attr
)

var be = binary.BigEndian

func status(s uint32) []byte { return be.AppendUint32(nil, s) }

type proxied struct {
	tiers.Direct
	*volumetest.Proxy
	dir string
	obj tiers.Object
}

func proxiedExport(t *testing.T) proxied {
	p := proxied{dir: t.TempDir()}
	p.Proxy = volumetest.NewProxy(t, volumetest.GoNFS(t, p.dir))
	p.Direct = claim(t, open(t, exportURL(p.Address))).(tiers.Direct)
	var err error
	p.obj, err = p.Create(t.Context(), 1, 7)
	must(t, err)
	return p
}

// on tampers with one procedure, and counts its calls.
func (p proxied) on(procedure uint32, fn func(call *volumetest.Call, nth int32) []byte) *atomic.Int32 {
	var calls atomic.Int32
	p.Tamper(func(call *volumetest.Call) []byte {
		if call.Procedure != procedure {
			return call.Forward()
		}
		return fn(call, calls.Add(1))
	})
	return &calls
}

// awkwardExport does all that a server may: small sizes, short reads and writes, unstable
// answers, missing attributes and JUKEBOX.
func awkwardExport(t *testing.T) tiers.Volume {
	const limit, served = 96 << 10, 60_000
	proxy := volumetest.NewProxy(t, volumetest.GoNFS(t, t.TempDir()))
	var calls atomic.Int32
	proxy.Tamper(func(call *volumetest.Call) []byte {
		if calls.Add(1)%97 == 0 {
			return status(statusJukebox)
		}
		if call.Procedure == procRead || call.Procedure == procWrite {
			count := be.Uint32(call.Args[countInArgs:])
			if count > limit {
				t.Errorf("a call for %d bytes exceeds the server's limit", count)
			}
			count = min(count, served)
			be.PutUint32(call.Args[countInArgs:], count)
			if call.Procedure == procWrite {
				be.PutUint32(call.Args[dataInWrite-4:], count)
				call.Args = call.Args[:dataInWrite+xdr.Padded(int(count))]
			}
		}
		results := call.Forward()
		if len(results) < 4 || be.Uint32(results) != 0 {
			return results
		}
		switch call.Procedure {
		case procFSInfo:
			be.PutUint32(results[attrsInResult:], limit)
			be.PutUint32(results[attrsInResult+12:], limit)
		case procWrite:
			be.PutUint32(results[len(results)-12:], 0)
		case procSetAttr, procCreate:
			return make([]byte, 20)
		case procCommit:
			return slices.Concat(make([]byte, 12), results[len(results)-8:])
		}
		return results
	})
	return open(t, exportURL(proxy.Address))
}

func hangUp(call *volumetest.Call, _ int32) []byte {
	defer call.Conn.Close()
	return call.Forward()
}

func TestUnansweredChangeIsInDoubtAndNotRepeated(t *testing.T) {
	p := proxiedExport(t)
	for procedure, change := range map[uint32]func() error{
		procWrite: func() error {
			_, err := p.WriteAt(t.Context(), p.obj, someBytes(9), 0, false)
			return err
		},
		procSetAttr: func() error { return p.Truncate(t.Context(), p.obj, 3) },
		procRemove:  func() error { return p.Remove(t.Context(), 2) },
	} {
		calls := p.on(procedure, hangUp)
		wantError(t, change(), tiers.ErrUnreachable, tiers.ErrInDoubt)
		if n := calls.Load(); n != 1 {
			t.Errorf("procedure %d was sent %d times", procedure, n)
		}
		p.Tamper(nil)
		must(t, change())
	}
}

func TestUnsentChangeIsNotInDoubt(t *testing.T) {
	p := proxiedExport(t)
	p.Tamper(func(call *volumetest.Call) []byte { return hangUp(call, 0) })
	_, err := p.Probe(t.Context())
	wantError(t, err, tiers.ErrUnreachable)
	if err := p.Stamp(t.Context(), p.obj); !errors.Is(err, tiers.ErrUnreachable) || errors.Is(err, tiers.ErrInDoubt) {
		t.Fatalf("with no connection: %v", err)
	}
}

func TestReadIsRetriedOnAFreshConnection(t *testing.T) {
	p := proxiedExport(t)
	must(t, p.Truncate(t.Context(), p.obj, 9))
	p.on(procRead, func(call *volumetest.Call, nth int32) []byte {
		if nth == 1 {
			return hangUp(call, nth)
		}
		return call.Forward()
	})
	wantContents(t, p, p.obj, make([]byte, 9))
}

func TestLostConnectionIsNotDamage(t *testing.T) {
	p := proxiedExport(t)
	must(t, p.Truncate(t.Context(), p.obj, 2<<20))
	p.on(procRead, func(call *volumetest.Call, nth int32) []byte {
		if be.Uint64(call.Args[countInArgs-8:]) > 0 {
			return hangUp(call, nth)
		}
		return call.Forward()
	})
	if _, err := tiers.Sum(t.Context(), p, p.obj, 2<<20); !errors.Is(err, tiers.ErrUnreachable) || errors.Is(err, tiers.ErrCorrupt) {
		t.Fatalf("got %v", err)
	}
}

func TestMarkerIsCheckedAfterAReconnect(t *testing.T) {
	p := proxiedExport(t)
	p.on(procSetAttr, hangUp)
	wantError(t, p.Stamp(t.Context(), p.obj), tiers.ErrInDoubt)
	must(t, os.WriteFile(filepath.Join(p.dir, markerName), []byte(`{"cluster":"test","volume":2}`), 0o600))
	_, err := p.WriteAt(t.Context(), p.obj, someBytes(9), 0, true)
	wantError(t, err, tiers.ErrWrongVolume)
}

func TestProbeDoesNotShareAConnectionWithData(t *testing.T) {
	p := proxiedExport(t)
	held, failed := make(chan *volumetest.Call), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	p.on(procWrite, func(call *volumetest.Call, _ int32) []byte {
		held <- call
		<-t.Context().Done()
		return nil
	})
	go func() {
		_, err := p.WriteAt(ctx, p.obj, someBytes(9), 0, false)
		failed <- err
	}()
	write := <-held
	p.Tamper(func(call *volumetest.Call) []byte {
		if call.Conn == write.Conn {
			t.Errorf("procedure %d came by the connection of the write", call.Procedure)
		}
		return call.Forward()
	})
	_, err := p.Probe(t.Context())
	must(t, err)
	cancel()
	wantError(t, <-failed, tiers.ErrInDoubt, context.Canceled)
}

func TestPutNoticesARestart(t *testing.T) {
	p := proxiedExport(t)
	p.on(procWrite, func(call *volumetest.Call, _ int32) []byte {
		results := call.Forward()
		be.PutUint32(results[len(results)-12:], 0) // unstable
		results[len(results)-1]++                  // under another verifier than COMMIT's
		return results
	})
	wantError(t, p.Put(t.Context(), 2, bytes.NewReader(someBytes(3<<20)), 3<<20), tiers.ErrUnreachable)
	_, err := p.Stat(t.Context(), tiers.Object{ID: 2})
	wantError(t, err, tiers.ErrNotFound)
	_, err = p.WriteAt(t.Context(), p.obj, someBytes(9), 0, true)
	wantError(t, err, tiers.ErrUnreachable)
}

func TestFullExport(t *testing.T) {
	p := proxiedExport(t)
	p.on(procWrite, func(*volumetest.Call, int32) []byte { return status(statusNoSpace) })
	wantError(t, p.Put(t.Context(), 2, bytes.NewReader(someBytes(9)), 9), tiers.ErrFull)
	p.on(procCreate, func(*volumetest.Call, int32) []byte { return status(statusQuota) })
	_, err := p.Create(t.Context(), 3, 7)
	wantError(t, err, tiers.ErrFull)
}

func TestFenceIsBelievedOnlyIfItShows(t *testing.T) {
	p := proxiedExport(t)
	for _, results := range [][]byte{status(statusPerm), make([]byte, 12)} {
		p.on(procSetAttr, func(*volumetest.Call, int32) []byte { return results })
		if _, err := p.SetOwner(t.Context(), p.obj, 8); err == nil || !strings.Contains(err.Error(), "no_root_squash") {
			t.Errorf("after results %x: %v", results, err)
		}
	}
}

func TestExportOpensAsAFolder(t *testing.T) {
	spec := tiers.Spec{URL: testenv.Ganesha(t), Tier: tiers.NVMe}
	u, err := url.Parse(spec.URL)
	must(t, err)
	if _, ok := tiers.OpenLocal(spec, marker); ok {
		t.Fatal("opened a folder with no marker")
	}
	export := claim(t, openAs(t, spec, marker)).(tiers.Direct)
	created, err := export.Create(t.Context(), 0x5001, 2_000_000_007)
	must(t, err)
	local, ok := tiers.OpenLocal(spec, marker)
	if !ok {
		t.Fatal("the export's folder was not found")
	}
	defer local.Close()
	wantContents(t, local, created, nil)

	must(t, local.Put(t.Context(), 0x5002, bytes.NewReader(someBytes(9)), 9))
	info, err := export.SetOwner(t.Context(), tiers.Object{ID: 0x5002}, 2_000_000_007)
	must(t, err)
	wantContents(t, export, info.Object, someBytes(9))
	for name, mode := range map[string]os.FileMode{"": 0o700, "0000000000005001": 0o640, "0000000000005002": 0o640} {
		st, err := os.Stat(filepath.Join(u.Path, "objects", "005", name))
		must(t, err)
		sys := st.Sys().(*syscall.Stat_t)
		if st.Mode().Perm() != mode || name != "" && (sys.Uid != 2_000_000_007 || sys.Gid != sys.Uid) {
			t.Errorf("%q has mode %v and owner %d:%d", name, st.Mode(), sys.Uid, sys.Gid)
		}
	}
}
