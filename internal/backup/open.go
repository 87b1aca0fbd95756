package backup

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

// Opened is a backup that is being read, with the volumes that it names.
type Opened struct {
	Namespace *namespace.Namespace
	Volumes   *tiers.Set
	From      report.Backup
	Notes     []string

	scratch string
	store   *kv.Bolt
}

// Open unpacks a backup in a temporary folder: the one in a file, or if that is empty, the newest on the
// configured volume. It touches neither the data folder nor any volume, so an mds may be running.
func Open(ctx context.Context, c *config.Config, file string) (_ *Opened, err error) {
	o := &Opened{Volumes: tiers.NewSet(tiers.SetOptions{Timeout: probeTimeout, Log: slog.New(slog.DiscardHandler)})}
	defer func() {
		if err != nil {
			o.Close()
		}
	}()
	if o.scratch, err = os.MkdirTemp("", "terrace-backup-"); err != nil {
		return nil, err
	}
	database := filepath.Join(o.scratch, archiveName)
	r := &restorer{RestoreOptions: RestoreOptions{Config: c, File: file, Open: tiers.Open}}
	if err := r.extract(ctx, database); err != nil {
		return nil, err
	}
	o.From, o.Notes = r.result.From, r.result.Notes
	if o.store, err = kv.OpenBolt(database, kv.BoltOptions{}); err != nil {
		return nil, err
	}
	if o.Namespace, err = namespace.Open(o.store, time.Now); err != nil {
		return nil, err
	}
	return o, o.attach(c.Volumes)
}

// attach looks for each volume where the configuration says that it is, or else where it last was.
func (o *Opened) attach(configured []tiers.Spec) error {
	records, err := o.Namespace.Volumes()
	declared := fleet.Declared(records, configured)
	for _, record := range records {
		id, spec := uint32(record.ID), fleet.SpecOf(record)
		if !record.InUse() || record.Lost {
			o.Volumes.Remove(id, spec)
			continue
		}
		if i := slices.IndexFunc(declared, func(s tiers.Spec) bool { return s.Name == record.Name }); i >= 0 {
			spec = declared[i]
		}
		v, failure := tiers.Open(spec, tiers.Marker{Cluster: o.Namespace.Cluster(), Volume: id})
		if failure != nil {
			o.Notes = append(o.Notes, fmt.Sprint("cannot open ", failure))
			continue
		}
		o.Volumes.Add(id, spec, v, true) // as claimed, so that it is given no marker
	}
	return err
}

// Close removes the temporary folder.
func (o *Opened) Close() {
	o.Volumes.Close()
	if o.store != nil {
		_ = o.store.Close() // it is a copy
	}
	_ = os.RemoveAll(o.scratch)
}
