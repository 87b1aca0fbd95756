package tiers_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tiers/internal/volumetest"
)

// blinking is a volume that goes away for a time, once half an object has been read.
type blinking struct {
	tiers.Volume
	away time.Duration

	read, refusals int
	back           time.Time
}

func (v *blinking) Get(ctx context.Context, obj tiers.Object, offset, length int64) (io.ReadCloser, error) {
	if time.Now().Before(v.back) {
		v.refusals++
		return nil, tiers.ErrUnreachable
	}
	body, err := v.Volume.Get(ctx, obj, offset, length)
	return io.NopCloser(readFunc(func(p []byte) (int, error) {
		n, err := body.Read(p[:min(len(p), copySize/10)])
		if v.read += n; v.read == copySize/2 {
			v.back = time.Now().Add(v.away)
			return n, tiers.ErrUnreachable
		}
		return n, err
	})), err
}

func TestReadingGoesOnAfterAnOutage(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		transfer, from, to := newTransfer(t)
		source, target := &blinking{Volume: from, away: 90 * time.Second}, &blinking{Volume: to, away: 90 * time.Second}
		transfer.From, transfer.To, transfer.Patience = source, target, 2*time.Minute
		sum, err := tiers.Copy(t.Context(), transfer)
		if err != nil || sum != transfer.Want {
			t.Fatalf("checksum %x, %v", sum, err)
		}
		wantContents(t, to, tiers.Object{ID: 2}, someBytes(copySize))
		for _, v := range []*blinking{source, target} {
			if v.read > copySize*11/10 || v.refusals == 0 || v.refusals > 60 {
				t.Errorf("%d bytes were read for %d, with %d attempts during the outage", v.read, copySize, v.refusals)
			}
		}
	})
}

func TestPatienceEnds(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		transfer, from, to := newTransfer(t)
		transfer.From, transfer.Patience = &blinking{Volume: from, away: time.Minute}, 30*time.Second
		_, err := tiers.Copy(t.Context(), transfer)
		wantError(t, err, tiers.ErrSource, tiers.ErrUnreachable)
		if len(to.IDs()) > 0 {
			t.Errorf("the target holds %v", to.IDs())
		}
	})
}

func TestPaceCoversVerificationAndIsNoStall(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		transfer, _, _ := newTransfer(t)
		var onSource, onTarget int64
		transfer.Pace = func(_ context.Context, source, target int64) error {
			onSource, onTarget = onSource+source, onTarget+target
			time.Sleep(time.Hour)
			return nil
		}
		if _, err := tiers.Copy(t.Context(), transfer); err != nil || onSource != copySize || onTarget != 2*copySize {
			t.Errorf("paced %d bytes on the source and %d on the target: %v", onSource, onTarget, err)
		}
	})
}

// holey stores pieces of data at some offsets of an object that is otherwise holes.
func holey(t *testing.T, v tiers.Volume, size int64, offsets ...int64) tiers.Object {
	obj, err := v.(tiers.Writable).Create(t.Context(), 1, 7)
	must(t, err)
	must(t, v.(tiers.Writable).Truncate(t.Context(), obj, size))
	for _, offset := range offsets {
		_, err := v.(tiers.Writable).WriteAt(t.Context(), obj, someBytes(1000), offset, false)
		must(t, err)
	}
	return obj
}

func TestCopyToAnExportGoesOnOnlyIfNoWriteCanStillLand(t *testing.T) {
	const committed, size = 128 << 20, 130 << 20
	from := claim(t, open(t, t.TempDir()))
	source := holey(t, from, size, 0, committed)
	for name, restarts := range map[string]bool{"the server restarts": true, "the connection is lost": false} {
		t.Run(name, func(t *testing.T) {
			p := proxiedExport(t)
			var cut atomic.Bool
			var early, late atomic.Int32
			p.Tamper(func(call *volumetest.Call) []byte {
				if call.Procedure == procWrite {
					if offset := be.Uint64(call.Args[countInArgs-8:]); offset < committed {
						early.Add(1)
					} else if offset == committed && late.Add(1) == 1 {
						cut.Store(true)
						call.Conn.Close()
						return nil
					}
				}
				results := call.Forward()
				if restarts && cut.Load() && (call.Procedure == procWrite || call.Procedure == procCommit) {
					results[len(results)-1]++
				}
				return results
			})
			// The copy is read back from the server's folder, which is quicker.
			to := readElsewhere{p, open(t, p.dir)}
			_, err := tiers.Copy(t.Context(), tiers.Transfer{From: from, Source: source, To: to, Target: 2, Size: size, Patience: time.Minute})
			switch {
			case restarts && (err != nil || early.Load() != 1 || late.Load() != 2):
				t.Errorf("%d writes before the last COMMIT and %d after it: %v", early.Load(), late.Load(), err)
			case !restarts && (!errors.Is(err, tiers.ErrInDoubt) || late.Load() != 1):
				t.Errorf("the write in doubt was sent %d times: %v", late.Load(), err)
			}
		})
	}
}

type readElsewhere struct {
	tiers.Volume
	other tiers.Volume
}

func (v readElsewhere) Get(ctx context.Context, obj tiers.Object, offset, length int64) (io.ReadCloser, error) {
	return v.other.Get(ctx, obj, offset, length)
}
