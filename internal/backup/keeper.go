package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	// kept is how many backups stay on the volume.
	kept    = 5
	setting = "backup"
)

// history is the stored record of the backups on volumes.
type history struct {
	Objects []entry       `json:"objects"`
	Last    report.Backup `json:"last"`
	// Division is that of the shares in Last.
	Division string `json:"division,omitempty"`
}

// entry is on record before its object is created, so that a crash cannot leak it.
type entry struct {
	Volume uint32 `json:"volume"`
	Object uint64 `json:"object"`
	Whole  bool   `json:"whole"`
}

func (h history) save(ns *namespace.Namespace) error {
	value, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return ns.SetSetting(setting, value)
}

// Options configures a Keeper.
type Options struct {
	Namespace *namespace.Namespace
	Volumes   *tiers.Set
	// To names the volume for backups, or is empty.
	To string
	// Dir is a folder for temporary files.
	Dir string
	Log *slog.Logger
}

// Keeper makes backups.
type Keeper struct {
	opts Options
	last atomic.Pointer[report.Backup]

	mu      sync.Mutex // allows one backup at a time, and guards history
	history history
}

// NewKeeper reads the record of earlier backups.
func NewKeeper(opts Options) (*Keeper, error) {
	k := &Keeper{opts: opts}
	value, err := opts.Namespace.Setting(setting)
	if err == nil && value != nil {
		err = json.Unmarshal(value, &k.history)
	}
	k.last.Store(new(k.history.Last))
	return k, err
}

// LastBackup describes the last backup that reached a volume. It is zero if none has.
func (k *Keeper) LastBackup() report.Backup { return *k.last.Load() }

// Target returns the volume that now has the name for backups, or nil.
func (k *Keeper) Target() *tiers.Member {
	for _, m := range k.opts.Volumes.All() {
		if m.Spec.Name == k.opts.To {
			return m
		}
	}
	return nil
}

// Snapshot returns a backup for the caller to store.
func (k *Keeper) Snapshot() (io.ReadCloser, error) {
	f, _, err := spool(k.opts.Namespace, k.opts.Dir)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Backup puts a backup on the volume, reads it back, and then deletes all but the last few.
func (k *Keeper) Backup(ctx context.Context) (report.Backup, error) {
	if k.opts.To == "" {
		return report.Backup{}, report.BadInput("no volume is configured for backups; add `backup: {to: VOLUME}`, or name a file")
	}
	to := k.Target()
	if to == nil || !to.Health().Up {
		return report.Backup{}, fmt.Errorf("volume %s is not up", k.opts.To)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	b, err := k.put(ctx, to)
	if failure := k.prune(ctx); failure != nil && ctx.Err() == nil {
		k.opts.Log.Warn("cannot delete an old backup; will try after the next", "error", failure)
	}
	return b, err
}

func (k *Keeper) put(ctx context.Context, to *tiers.Member) (report.Backup, error) {
	shares, err := division(k.opts.Namespace)
	if err != nil {
		return report.Backup{}, err
	}
	f, b, err := spool(k.opts.Namespace, k.opts.Dir)
	if err != nil {
		return b, err
	}
	defer f.Close()
	b.To = to.Spec.Name
	id := objectID(k.opts.Namespace.Group(), b.Taken)
	k.history.Objects = append(k.history.Objects, entry{Volume: to.ID, Object: id})
	if err := k.history.save(k.opts.Namespace); err != nil {
		return b, err
	}
	// A silent volume must not hold up all later backups: allow a minute, and a second for each MB.
	ctx, cancel := context.WithTimeout(ctx, time.Minute+time.Duration(b.Size)*time.Microsecond)
	defer cancel()
	if err := to.Volume.Put(ctx, id, f, b.Size); err != nil {
		return b, err
	}
	if _, err := fetch(ctx, io.Discard, to.Volume, id); err != nil {
		return b, fmt.Errorf("verifying the backup: %w", err)
	}
	done := history{Objects: slices.Clone(k.history.Objects), Last: b, Division: shares}
	done.Objects[len(done.Objects)-1].Whole = true
	if err := done.save(k.opts.Namespace); err != nil {
		return b, err
	}
	k.history = done
	k.last.Store(&b)
	return b, nil
}

func fetch(ctx context.Context, to io.Writer, v tiers.Volume, id uint64) (b report.Backup, err error) {
	info, err := v.Stat(ctx, tiers.Object{ID: id})
	if err != nil {
		return b, err
	}
	body, err := v.Get(ctx, info.Object, 0, info.Size)
	if err != nil {
		return b, err
	}
	defer body.Close()
	b.Size = info.Size
	b.Taken, err = unpack(to, body)
	return b, err
}

// prune deletes the backups that failed or are old, as far as their volumes are up.
func (k *Keeper) prune(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	whole := 0
	for i, s := range slices.Backward(slices.Clone(k.history.Objects)) {
		m := k.opts.Volumes.Get(s.Volume)
		if m != nil && m.Health().Lost {
			k.history.Objects = slices.Delete(k.history.Objects, i, i+1)
			continue
		}
		if s.Whole {
			whole++
		}
		if s.Whole && whole <= kept || m == nil || !m.Health().Up {
			continue
		}
		if failure := m.Volume.Remove(ctx, s.Object); failure != nil {
			err = failure
		} else {
			k.history.Objects = slices.Delete(k.history.Objects, i, i+1)
		}
	}
	return errors.Join(err, k.history.save(k.opts.Namespace))
}
