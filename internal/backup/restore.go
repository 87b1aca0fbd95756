package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/metastore"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

// RestoreOptions configures Restore.
type RestoreOptions struct {
	Config *config.Config
	// File holds the backup. If it is empty, the newest on the configured volume is used.
	File string
	// Lost names the volumes to do without, for good. All others must answer.
	Lost []string
	// TrustMtimes skips reading the copies that their mtimes show to be far older than the backup.
	TrustMtimes bool
	// Open is tiers.Open by default.
	Open Opener
	// Meter, unless it is nil, shows how far the verification has got.
	Meter *audit.Meter
}

// restorer is one run of Restore.
type restorer struct {
	RestoreOptions
	result  report.Restore
	ns      *namespace.Namespace
	owns    func(object uint64) bool
	volumes map[namespace.VolumeID]*inventory
}

// Restore replaces the metadata of an mds that is not running. It changes nothing on any volume, and
// nothing in the data folder until its last step, so it can be interrupted and repeated.
func Restore(ctx context.Context, opts RestoreOptions) (report.Restore, error) {
	r := &restorer{RestoreOptions: opts, volumes: make(map[namespace.VolumeID]*inventory)}
	r.result = report.Restore{Lost: []report.Casualty{}, Unverified: []string{}, Notes: []string{}}
	if r.Open == nil {
		r.Open = tiers.Open
	}
	var err error
	if r.Config, err = r.Config.ForGroup(r.Config.GroupName()); err != nil {
		return r.result, err
	}
	lock, err := datadir.Lock(r.Config.Data)
	if err != nil {
		return r.result, err
	}
	defer lock.Close()
	var shared *metastore.Offline
	if r.Config.Store != "" {
		if shared, err = metastore.OpenOffline(ctx, r.Config); err != nil {
			return r.result, err
		}
		defer shared.Close()
	}
	database := datadir.Database(r.Config.Data)
	draft := database + ".restoring"
	defer os.Remove(draft)
	if err := r.extract(ctx, draft); err != nil {
		return r.result, err
	}
	if err := r.repair(ctx, draft); err != nil {
		return r.result, err
	}
	aside := database + ".replaced-" + time.Now().UTC().Format("20060102T150405.000000Z")
	if shared == nil {
		return r.result, r.install(draft, database, aside)
	}
	saved, err := shared.Replace(ctx, draft, aside)
	if saved {
		r.result.Replaced = aside
	}
	return r.result, err
}

func (r *restorer) notef(format string, args ...any) {
	r.result.Notes = append(r.result.Notes, fmt.Sprintf(format, args...))
}

// repair turns the backup's database into one that agrees with the volumes as they are now.
func (r *restorer) repair(ctx context.Context, draft string) (err error) {
	store, err := kv.OpenBolt(draft, kv.BoltOptions{})
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, store.Close())
		for _, v := range r.volumes {
			_ = v.Close() // they were only read
		}
	}()
	if r.ns, err = namespace.Open(store, time.Now); err != nil {
		return err
	}
	if err := r.regroup(ctx); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{r.declareLost, r.spareSources, r.attachVolumes, r.rewind, r.verifyFiles, r.setAside} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// declareLost speaks for this group alone: another may reach the volume, and have sole copies there.
func (r *restorer) declareLost(context.Context) error {
	divided, err := division(r.ns)
	if err != nil {
		return err
	}
	alone := divided != "" && r.ns.Group() == config.MainGroup
	records, err := r.ns.Volumes()
	for _, name := range r.Lost {
		i := slices.IndexFunc(records, func(v namespace.Volume) bool { return v.Name == name && v.InUse() })
		if i < 0 {
			return errors.Join(err, report.BadInput("--lost: the backup has no volume called %q", name))
		}
		if records[i].Lost {
			continue
		}
		err = errors.Join(err, r.ns.ChangeVolume(records[i].ID, func(v *namespace.Volume) { v.Lost, v.LostAlone = true, alone }))
		if divided != "" {
			r.notef("volume %s is given up in this group only; `mds volume lost` does so in all", name)
		}
	}
	return err
}

// rewind also puts the backups that are on the volumes on record, so that later ones replace them.
func (r *restorer) rewind(context.Context) error {
	var serial uint64
	var volume namespace.VolumeID
	var backups history
	for id, stock := range r.volumes {
		volume = max(volume, id)
		for object := range stock.unknown {
			if object < audit.FirstBackup {
				serial = max(serial, namespace.ID(object).Serial())
				continue
			}
			backups.Objects = append(backups.Objects, entry{Volume: uint32(id), Object: object, Whole: true})
			delete(stock.unknown, object)
		}
	}
	slices.SortFunc(backups.Objects, func(a, b entry) int { return cmp.Compare(a.Object, b.Object) })
	return errors.Join(r.ns.Rewind(serial, volume), backups.save(r.ns))
}

func (r *restorer) setAside(context.Context) error {
	const page = 4096
	for id, stock := range r.volumes {
		r.result.SetAside += int64(len(stock.unknown))
		for objects := range slices.Chunk(slices.Sorted(maps.Keys(stock.unknown)), page) {
			err := r.ns.Update(0, func(tx *namespace.Tx) error {
				tx.SetAside(id, objects...)
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// install gives the old database a second name first, so that a crash leaves one or the other in place.
func (r *restorer) install(draft, database, aside string) error {
	switch err := os.Link(database, aside); {
	case err == nil:
		r.result.Replaced = aside
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := kv.LinkLogs(database, aside); err != nil {
		return err
	}
	if err := kv.SyncFolder(r.Config.Data); err != nil {
		return err
	}
	if err := os.Rename(draft, database); err != nil {
		return err
	}
	return metastore.UseBolt(r.Config.Data)
}
