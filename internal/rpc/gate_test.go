package rpc

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/xdr"
)

func TestGate(t *testing.T) {
	const calls = 20
	for name, c := range map[string]struct {
		work time.Duration
		want error
	}{"calls in flight are answered": {time.Second, nil}, "a stuck one is dropped": {time.Hour, ErrClosed}} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				var served atomic.Int32
				near, far := pair(t, nil, func(req *Request, reply *xdr.Writer) Status {
					served.Add(1)
					time.Sleep(c.work)
					return echo(req, reply)
				})
				var g Gate
				g.enter(func() *Conn { return far })
				results := make(chan error)
				call := func() {
					_, err := callEcho(t.Context(), near, []byte("x"))
					results <- err
				}
				for range calls {
					go call()
				}
				synctest.Wait()
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				go func() {
					g.Shut(ctx)
					far.Close()
				}()
				synctest.Wait()
				go call()

				var got int
				for range calls + 1 {
					if errors.Is(<-results, c.want) {
						got++
					}
				}
				if got < calls || served.Load() != calls || g.enter(nil) != nil {
					t.Errorf("%d calls were served and %d ended with %v, want %d", served.Load(), got, c.want, calls)
				}
				far.workers.Wait()
			})
		})
	}
}
