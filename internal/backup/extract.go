package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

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
