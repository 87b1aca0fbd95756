// Package audit compares the metadata with what is on the volumes, and deals with what is damaged or
// lost. It runs while files are written and moved, so it looks at a file again before it judges it.
package audit

import (
	"context"
	"log/slog"
	"time"

	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// FirstBackup is the lowest id of a backup's object. Every file's object is below it.
const FirstBackup uint64 = 1 << 63

// volumeTimeout bounds one small request to a volume.
const volumeTimeout = 30 * time.Second

// Clients is the NFS server, whose methods these are.
type Clients interface {
	Recall(ctx context.Context, id namespace.ID) error
	Alter(ctx context.Context, id namespace.ID, change func() error) error
	SealLost(ctx context.Context, volume namespace.VolumeID) error
}

// Auditor works on a running cluster.
type Auditor struct {
	Namespace *namespace.Namespace
	Volumes   *tiers.Set
	Fleet     *fleet.Fleet
	Clients   Clients
	Log       *slog.Logger

	checks, scrubs Meter
}

func (a *Auditor) member(id namespace.VolumeID) *tiers.Member { return a.Volumes.Get(uint32(id)) }

// List returns a volume's whole listing, or an error. It gives up on a volume that goes silent.
func List(ctx context.Context, v tiers.Volume) (objects []uint64, err error) {
	const stall = 2 * time.Minute
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(stall, cancel)
	defer watchdog.Stop()
	for id, err := range v.List(ctx) {
		if err != nil {
			return nil, err
		}
		objects = append(objects, id)
		watchdog.Reset(stall)
	}
	return objects, nil
}
