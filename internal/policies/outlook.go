package policies

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
)

// outlook is the cluster as the loop plans for it.
type outlook struct {
	taken time.Time
	epoch uint64
	up    map[namespace.VolumeID]bool
	// cluster allows for the jobs under way, and has no room on a volume where they keep failing.
	cluster *plan.Cluster
	shares  allowances
	// roomy has no limits. It tells a file that lacks only room from one that is blocked.
	roomy func() *plan.Cluster
}

// look renews the outlook each tick and when a volume changes, and starts the sweeps that are owed.
func (l *loop) look(now bool) error {
	if l.reapplied.Swap(false) {
		l.reconsiderWaiting()
	}
	epoch := l.e.queue.volumeEpoch()
	if !now && epoch == l.outlook.epoch && time.Since(l.outlook.taken) < l.e.opts.Timing.Tick {
		return nil
	}
	p, volumes, shares, err := l.e.roomLeft(l.e.volumes.measure)
	if err != nil {
		return err
	}
	if err := l.noteStandings(l.e.standings(p)); err != nil {
		return err
	}
	up := make(map[namespace.VolumeID]bool)
	for _, v := range volumes {
		up[namespace.VolumeID(v.ID)] = v.State == plan.Up
	}
	l.outlook = outlook{
		taken: time.Now(), epoch: epoch, up: up, cluster: plan.NewCluster(volumes), shares: shares,
		roomy: sync.OnceValue(func() *plan.Cluster { return withoutLimits(volumes) }),
	}
	if l.room.retry(slices.Concat(volumes, l.e.quotasAsVolumes(l.outlook.shares)), l.e.opts.Timing.backoff(4)) {
		l.sweepLines(cramped)
	}
	return nil
}

// roomLeft takes a picture, and returns its volumes and quotas less the jobs under way. It reads the queue
// first: a job that ends meanwhile then counts twice until the next look, and not nowhere.
func (e *Engine) roomLeft(measure func() (*picture, error)) (*picture, []plan.Volume, allowances, error) {
	queued, charges := e.queue.incoming(), e.queuedByQuota()
	p, err := measure()
	if err != nil {
		return nil, nil, nil, err
	}
	volumes, shares := slices.Clone(p.volumes), e.newAllowances(p.quotas)
	for i := range volumes {
		v, id := &volumes[i], namespace.VolumeID(volumes[i].ID)
		v.Incoming = queued[id]
		if m := e.member(id); m != nil {
			v.Incoming += m.Others().Incoming
		}
		v.Free = max(v.Free-v.Incoming, 0)
		if _, resting := e.queue.load(id); resting {
			v.Free, v.Total = 0, max(v.Total, 1)
		}
	}
	for r, bytes := range charges {
		shares[r.share].Spend(r.tier, bytes)
	}
	return p, volumes, shares, nil
}

// debit allows, until the next look, for a job that has been queued or, with a negative sign, withdrawn.
func (l *loop) debit(m *move, sign int64) {
	share, tier := m.file.Share(), l.e.member(m.target).Spec.Tier
	l.outlook.cluster.Debit(uint32(m.target), sign*m.size)
	l.outlook.shares[share].Spend(tier, sign*m.size)
	if sign > 0 {
		l.room.debit(uint32(m.target), m.size)
		l.room.debit(quotaID(share, tier), m.size)
		l.e.evictor.granted(share, l.e.member(m.target), m.size)
	}
}

func withoutLimits(volumes []plan.Volume) *plan.Cluster {
	volumes = slices.Clone(volumes)
	for i := range volumes {
		volumes[i].Total = 0
	}
	return plan.NewCluster(volumes)
}

// reconsiderWaiting plans afresh for every file that waits on a job or on a change.
func (l *loop) reconsiderWaiting() {
	l.e.queue.recheckAll()
	l.sweepLines(blocked, cramped, scheduled)
}

// noteStandings starts a sweep of each volume whose standing has changed. The stored one is erased
// before any file is judged by the new one, so that a crash leaves the sweep owed.
func (l *loop) noteStandings(standings map[namespace.VolumeID]string) error {
	if err := l.welcome(standings); err != nil {
		return err
	}
	changed := false
	defer func() {
		if changed {
			l.reconsiderWaiting()
		}
	}()
	for id, standing := range standings {
		if l.standings[id] == standing {
			continue
		}
		stored, err := l.e.ns.Setting(standingSetting(id))
		if err == nil && stored != nil && string(stored) != standing {
			err = l.e.ns.SetSetting(standingSetting(id), nil)
		}
		if err != nil {
			return err
		}
		if l.standings[id] = standing; string(stored) != standing {
			l.startSweep(subject{volume: id})
			changed = true
		}
	}
	return nil
}

// roomWatch decides when the cramped files are worth another try.
type roomWatch struct {
	// smallest and largest bound their sizes. Both are zero if there are none.
	smallest, largest int64
	// lowest is each volume's least free space since the last try.
	lowest map[uint32]int64
	grown  bool
	tried  time.Time
}

func (w *roomWatch) note(size int64) {
	if size = max(size, 1); w.largest == 0 {
		w.smallest = size
	}
	w.smallest, w.largest = min(w.smallest, size), max(w.largest, size)
}

// debit allows for the room that a plan takes between two looks, and may give back unseen.
func (w *roomWatch) debit(volume uint32, size int64) { w.lowest[volume] -= size }

// retry reports, at most once in each gap, that a volume which was short of room has gained some.
func (w *roomWatch) retry(volumes []plan.Volume, gap time.Duration) bool {
	free := make(map[uint32]int64, len(volumes))
	for _, v := range volumes {
		if free[v.ID] = v.Free; v.Total == 0 {
			free[v.ID] = math.MaxInt64
		}
		lowest, known := w.lowest[v.ID]
		if !known || w.largest == 0 {
			continue
		}
		// The planner also keeps a reserve, of a hundredth at most.
		wasShort := lowest-v.Total/100 < w.largest
		w.grown = w.grown || wasShort && free[v.ID] > lowest && free[v.ID] >= w.smallest
		w.lowest[v.ID] = min(lowest, free[v.ID])
	}
	retry := w.grown && time.Since(w.tried) >= gap
	if retry {
		*w = roomWatch{tried: time.Now()}
	}
	if w.largest == 0 {
		w.lowest = free
	}
	return retry
}
