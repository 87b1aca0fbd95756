// Package lender is a mover's side of package bypass: it passes descriptors of the objects on its
// host to the direct clients that the mds vouches for.
package lender

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	// The pause between looks for local volumes doubles from the first to the last.
	firstPause, lastPause = 100 * time.Millisecond, 30 * time.Second
	// maxCallers are served at once on each volume. The rest wait in the socket's queue.
	maxCallers = 256
)

// Options say how to reach the mds.
type Options struct {
	Volumes func(context.Context) ([]job.Volume, error)
	Vouch   func(context.Context, bypass.Question) (bypass.Verdict, error)
	Log     *slog.Logger
}

// Run serves this host's volumes until ctx ends. It never fails: without it, clients use NFS.
func Run(ctx context.Context, opts Options) error {
	var serving sync.WaitGroup
	defer serving.Wait()
	stops := make(map[tiers.Marker]context.CancelFunc)
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		if all, err := opts.Volumes(ctx); err == nil {
			listed := make(map[tiers.Marker]bool)
			for _, v := range all {
				if listed[v.Marker] = true; stops[v.Marker] != nil {
					continue
				}
				if d := openDesk(opts, v); d != nil {
					ctx, stop := context.WithCancel(ctx)
					stops[v.Marker] = stop
					serving.Go(func() { d.serve(ctx) })
				}
			}
			for marker, stop := range stops {
				if !listed[marker] {
					stop()
					delete(stops, marker)
				}
			}
		}
		if !nap.Sleep(ctx, pause) {
			return nil
		}
	}
}

// desk lends the objects of one volume.
type desk struct {
	Options
	id       uint32
	volume   tiers.Volume
	listener *net.UnixListener
}

// openDesk returns nil if the volume is not on this host, or another mover serves it.
func openDesk(opts Options, v job.Volume) *desk {
	volume, ok := tiers.OpenLocal(v.Spec, v.Marker)
	if !ok {
		return nil
	}
	l, err := net.ListenUnix(bypass.Network, &net.UnixAddr{Name: bypass.Address(v.Marker.Cluster, v.Marker.Volume)})
	if err != nil {
		opts.Log.Debug("not lending a volume's files", "volume", v.Spec.Name, "error", err)
		_ = volume.Close()
		return nil
	}
	return &desk{opts, v.Marker.Volume, volume, l}
}

func (d *desk) serve(ctx context.Context) {
	var callers sync.WaitGroup
	defer d.volume.Close()
	defer callers.Wait()
	context.AfterFunc(ctx, func() { _ = d.listener.Close() })
	for room := make(chan struct{}, maxCallers); ctx.Err() == nil; {
		conn, err := d.listener.AcceptUnix()
		if err != nil { // closed, or out of descriptors, which passes
			nap.Sleep(ctx, firstPause)
			continue
		}
		room <- struct{}{}
		callers.Go(func() {
			d.attend(ctx, conn, func() bool { return len(room) > maxCallers/2 })
			<-room
		})
	}
}

// attend answers a caller for as long as it keeps asking, and no crowd is waiting.
func (d *desk) attend(ctx context.Context, conn *net.UnixConn, crowded func() bool) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	caller, err := bypass.Peer(conn)
	text := make([]byte, bypass.MaxMessage)
	for first := true; err == nil && (first || !crowded()); first = false {
		_ = conn.SetDeadline(time.Now().Add(bypass.Timeout))
		var n int
		if n, err = conn.Read(text); err == nil {
			err = d.answer(ctx, conn, caller, text[:n])
		}
	}
}

func (d *desk) answer(ctx context.Context, conn *net.UnixConn, caller bypass.Caller, request []byte) error {
	ctx, cancel := context.WithTimeout(ctx, bypass.Timeout)
	defer cancel()
	file, err := d.open(ctx, caller, request)
	if err != nil {
		d.Log.Debug("no descriptor for a direct client", "volume", d.id, "error", err)
		_, err = conn.Write([]byte("refused"))
		return err
	}
	defer file.Close()
	_, _, err = conn.WriteMsgUnix([]byte("granted"), unix.UnixRights(int(file.Fd())), nil)
	return err
}

func (d *desk) open(ctx context.Context, caller bypass.Caller, request []byte) (*os.File, error) {
	q := bypass.Question{Caller: caller, Volume: d.id}
	if err := json.Unmarshal(request, &q.Request); err != nil {
		return nil, err
	}
	verdict, err := d.Vouch(ctx, q)
	if err != nil {
		return nil, err
	}
	if verdict.Refusal != "" {
		return nil, errors.New(verdict.Refusal)
	}
	return d.volume.(opener).OpenObject(ctx, verdict.Object, q.Request.Write)
}

// opener is what every volume from tiers.OpenLocal is.
type opener interface {
	OpenObject(ctx context.Context, id uint64, write bool) (*os.File, error)
}
