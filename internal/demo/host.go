package demo

import (
	"context"
	"errors"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/bypass/lender"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/tiers"
)

// host stands in for a GPU server: a disk, a mover, and the client of the job that runs there.
type host struct {
	name, disk string

	// The rest is nil while the host is off.
	files     *client.Client
	stopMover func() error
}

// boot starts the mover and connects the client.
func (h *host) boot(ctx context.Context, c *cluster) error {
	mds, err := c.connect(access.Mover)
	if err != nil {
		return err
	}
	log := c.log.With("host", h.name)
	m := mover.New(mover.Options{Coordinator: mds, Name: h.name, Log: log, OpenLocal: h.openLocal})
	ownVolumes := func(ctx context.Context) ([]job.Volume, error) {
		all, err := mds.Volumes(ctx)
		return slices.DeleteFunc(all, func(v job.Volume) bool { return v.Spec.Host != h.name }), err
	}
	on, off := context.WithCancel(context.Background())
	var running errgroup.Group
	running.Go(func() error { return m.Run(on) })
	running.Go(func() error { return lender.Run(on, lender.Options{Volumes: ownVolumes, Vouch: mds.Vouch, Log: log}) })
	h.stopMover = func() error {
		off()
		return running.Wait()
	}
	h.files, err = client.Dial(ctx, c.mds.NFSAddr.String(), share, client.Options{Host: h.name, Timeout: patience})
	return err
}

// openLocal gives the mover its own disk and the NAS, but not the folders of the other hosts.
func (h *host) openLocal(spec tiers.Spec, marker tiers.Marker) (tiers.Volume, bool) {
	if spec.Host != h.name && spec.Tier == tiers.NVMe {
		return nil, false
	}
	return tiers.OpenLocal(spec, marker)
}

func (h *host) halt() (err error) {
	if h.files != nil {
		err = h.files.Close()
	}
	if h.stopMover != nil {
		err = errors.Join(err, h.stopMover())
	}
	h.files, h.stopMover = nil, nil
	return err
}

// destroy ends the host and deletes all that is on its disk.
func (h *host) destroy() error {
	if err := h.halt(); err != nil {
		return err
	}
	// Renamed first, so that the mds puts nothing new there meanwhile by that path.
	wreck := h.disk + ".destroyed"
	if err := os.Rename(h.disk, wreck); err != nil {
		return err
	}
	return os.RemoveAll(wreck)
}
