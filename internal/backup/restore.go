package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/fleet"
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

// inventory is a volume and the objects on it that no file has yet been found to name.
type inventory struct {
	tiers.Volume
	unknown map[uint64]bool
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

func (r *restorer) extract(ctx context.Context, draft string) error {
	if r.File == "" {
		return r.extractNewest(ctx, draft)
	}
	archive, err := os.Open(r.File)
	if err != nil {
		return report.InputError{Err: err}
	}
	defer archive.Close()
	return datadir.WriteFile(draft, func(f *os.File) (err error) {
		if r.result.From.Taken, err = unpack(f, archive); err != nil {
			return report.BadInput("%s: %w", r.File, err)
		}
		r.result.From.To = r.File
		r.result.From.Size, _ = archive.Seek(0, io.SeekCurrent) // a pipe has none
		return nil
	})
}

func (r *restorer) extractNewest(ctx context.Context, draft string) error {
	i := slices.IndexFunc(r.Config.Volumes, func(spec tiers.Spec) bool { return spec.Name == r.Config.Backup.To })
	if i < 0 {
		return report.BadInput("no volume is configured for backups; name a file that holds one")
	}
	spec := r.Config.Volumes[i]
	v, _, err := r.Open.discover(ctx, spec, "")
	if err != nil {
		return err
	}
	defer v.Close()
	objects, err := audit.List(ctx, v)
	if err != nil {
		return err
	}
	slices.Sort(objects)
	for _, id := range slices.Backward(objects) {
		if !isBackupOf(r.Config.GroupName(), id) {
			continue
		}
		err := datadir.WriteFile(draft, func(f *os.File) (err error) {
			r.result.From, err = fetch(ctx, f, v, id)
			return err
		})
		// Only damage is a reason to lose more by going further back.
		if r.result.From.To = spec.Name; !errors.Is(err, errNotBackup) && !errors.Is(err, errDamaged) {
			return err
		}
		r.notef("passed over the backup %016x: %v", id, err)
	}
	return fmt.Errorf("volume %s holds no whole backup", spec.Name)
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

// attachVolumes insists on every volume that has copies: one that was not looked at might later
// serve bytes that are not the backup's.
func (r *restorer) attachVolumes(ctx context.Context) error {
	records, err := r.ns.Volumes()
	if err != nil {
		return err
	}
	specs := make(map[string]tiers.Spec)
	for _, spec := range fleet.Declared(records, r.Config.Volumes) {
		specs[spec.Name] = spec
	}
	for _, record := range records {
		if !record.InUse() {
			continue
		}
		spec, configured := specs[record.Name]
		if delete(specs, record.Name); record.Lost {
			if configured {
				err = errors.Join(err, r.attachReplacement(ctx, spec, record, records))
			}
			continue
		}
		failure := errors.New("it is not in the configuration")
		if configured {
			failure = r.attachKnown(ctx, spec, record.ID)
		}
		if failure != nil && r.hasCopies(record.ID) {
			err = errors.Join(err, fmt.Errorf("volume %s cannot be verified: %w; bring it back, or give it up with --lost %[1]s", record.Name, failure))
		} else if failure != nil && configured {
			r.notef("volume %s has no copies in the backup, and was not looked at: %v", record.Name, failure)
		}
	}
	for _, spec := range specs {
		if failure := r.attachNew(ctx, spec); failure != nil {
			r.notef("volume %s is not in the backup, and was not looked at: %v", spec.Name, failure)
		}
	}
	return errors.Join(err, ctx.Err())
}

func (r *restorer) hasCopies(id namespace.VolumeID) (has bool) {
	shares, err := r.ns.Shares()
	for _, share := range shares {
		err = errors.Join(err, r.ns.View(share.ID, func(v *namespace.View) error {
			has = has || v.Usage(id).Files > 0
			return nil
		}))
	}
	return has || err != nil
}

func (r *restorer) attachKnown(ctx context.Context, spec tiers.Spec, id namespace.VolumeID) error {
	v, err := r.Open.attach(ctx, spec, tiers.Marker{Cluster: r.ns.Cluster(), Volume: uint32(id)})
	if err != nil {
		return err
	}
	return r.takeStock(ctx, id, v)
}

// attachReplacement takes in the disk that has replaced a lost one since the backup, if there is one.
func (r *restorer) attachReplacement(ctx context.Context, spec tiers.Spec, old namespace.Volume, records []namespace.Volume) error {
	v, marker, err := r.Open.discover(ctx, spec, r.ns.Cluster())
	if err != nil {
		return nil //nolint:nilerr // a lost volume need not answer
	}
	next := namespace.Volume{ID: namespace.VolumeID(marker.Volume), Name: old.Name, Spec: old.Spec, Added: old.Added}
	if next.ID <= old.ID || slices.ContainsFunc(records, func(v namespace.Volume) bool { return v.ID == next.ID && v.Name != "" }) {
		return v.Close()
	}
	if err := r.ns.RemoveVolumes([]namespace.Volume{old}, next); err != nil {
		return errors.Join(err, v.Close())
	}
	r.notef("volume %s was replaced after the backup, and its new disk is taken in", old.Name)
	return r.takeStock(ctx, next.ID, v)
}

// attachNew takes in a volume that was added after the backup, under the number that it carries.
func (r *restorer) attachNew(ctx context.Context, spec tiers.Spec) error {
	v, marker, err := r.Open.discover(ctx, spec, r.ns.Cluster())
	if err != nil {
		return err
	}
	id := namespace.VolumeID(marker.Volume)
	if id == 0 {
		return errors.Join(errors.New("its marker has no number"), v.Close())
	}
	if err := r.ns.AdoptVolume(id, spec.Name); err != nil {
		return errors.Join(err, v.Close())
	}
	return r.takeStock(ctx, id, v)
}

func (r *restorer) takeStock(ctx context.Context, id namespace.VolumeID, v tiers.Volume) error {
	objects, err := audit.List(ctx, v)
	if err != nil {
		return errors.Join(err, v.Close())
	}
	stock := &inventory{Volume: v, unknown: make(map[uint64]bool, len(objects))}
	for _, object := range objects {
		if object < audit.FirstBackup && r.owns(object) || isBackupOf(r.ns.Group(), object) {
			stock.unknown[object] = true
		}
	}
	r.volumes[id] = stock
	return r.ns.ChangeVolume(id, func(v *namespace.Volume) { v.Claimed = true })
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
			backups.Objects = append(backups.Objects, stored{Volume: uint32(id), Object: object, Whole: true})
			delete(stock.unknown, object)
		}
	}
	slices.SortFunc(backups.Objects, func(a, b stored) int { return cmp.Compare(a.Object, b.Object) })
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
