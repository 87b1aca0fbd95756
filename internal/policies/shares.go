package policies

import (
	"math"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
	"github.com/terracefs/terrace/internal/tiers"
)

// Limits is what a share may use.
type Limits struct {
	// Quota caps the bytes of all its copies in a tier.
	Quota map[tiers.Tier]int64
	// Volumes, unless it is empty, selects the only ones that may hold its data.
	Volumes []objectives.Selector
}

// quotas has the bytes that each share's quota leaves, by tier.
type quotas map[namespace.ShareID]map[tiers.Tier]int64

func (e *Engine) measureQuotas() (quotas, error) {
	left := make(quotas)
	for share, limits := range e.opts.Limits {
		if len(limits.Quota) == 0 {
			continue
		}
		left[share] = make(map[tiers.Tier]int64)
		for tier, quota := range limits.Quota {
			left[share][tier] = quota
		}
		err := e.ns.View(share, func(v *namespace.View) error {
			for _, m := range e.opts.Volumes.All() {
				if _, capped := limits.Quota[m.Spec.Tier]; capped && !m.Health().Lost {
					left[share][m.Spec.Tier] -= v.Usage(namespace.VolumeID(m.ID)).Bytes
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return left, nil
}

// allowances is what the shares allow, for the planner. A share without limits has none.
type allowances map[namespace.ShareID]*plan.Share

func (e *Engine) newAllowances(left quotas) allowances {
	all := make(allowances, len(e.opts.Limits))
	for share, limits := range e.opts.Limits {
		all[share] = plan.NewShare(limits.Volumes, left[share])
	}
	return all
}

// queuedByQuota sums the copies that are on their way, by share and tier.
func (e *Engine) queuedByQuota() map[room]int64 {
	if len(e.opts.Limits) == 0 {
		return nil
	}
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	sums := make(map[room]int64)
	for id, moves := range e.queue.byFile {
		for _, m := range moves {
			sums[room{share: id.Share(), tier: e.member(m.target).Spec.Tier}] += m.size
		}
	}
	return sums
}

// quotaID numbers a quota as if it were a volume, for a roomWatch.
func quotaID(share namespace.ShareID, tier tiers.Tier) uint32 {
	return 1<<31 | uint32(share)<<2 | uint32(tier.Rank())
}

func (e *Engine) quotasAsVolumes(a allowances) (all []plan.Volume) {
	for share, limits := range e.opts.Limits {
		for tier, quota := range limits.Quota {
			all = append(all, plan.Volume{ID: quotaID(share, tier), Total: max(quota, 1), Free: a[share].Left(tier)})
		}
	}
	return all
}

// confines returns, for each share that has a list of volumes, those that are on it.
func (e *Engine) confines(volumes []plan.Volume) map[namespace.ShareID]map[uint32]bool {
	all := make(map[namespace.ShareID]map[uint32]bool)
	var selectable []objectives.Volume
	for share, limits := range e.opts.Limits {
		if len(limits.Volumes) == 0 {
			continue
		}
		for _, v := range volumes[len(selectable):] {
			selectable = append(selectable, objectives.Volume{Name: v.Name, Tier: string(v.Tier), Host: v.Host, Labels: v.Labels})
		}
		all[share] = make(map[uint32]bool)
		for _, s := range limits.Volumes {
			for _, i := range s.Select(selectable) {
				all[share][volumes[i].ID] = true
			}
		}
	}
	return all
}

// Allowance returns the bytes that a share's quota still lets it add on a volume, or math.MaxInt64.
// It reads only memory, and is up to a tick old.
func (e *Engine) Allowance(share namespace.ShareID, volume namespace.VolumeID) int64 {
	if left := e.volumes.current.Load().quotas[share]; left != nil {
		if m := e.member(volume); m != nil {
			if bytes, capped := left[m.Spec.Tier]; capped {
				return bytes
			}
		}
	}
	return math.MaxInt64
}

// Space returns what df shows for a share that has limits: the quota of the fastest tier that it can
// write to, which is where new files go, or else the room on its volumes.
func (e *Engine) Space(share namespace.ShareID) (total, free int64, limited bool) {
	limits, limited := e.opts.Limits[share]
	if !limited {
		return 0, 0, false
	}
	p, fastest := e.volumes.current.Load(), tiers.S3
	for _, v := range p.volumes {
		if v.Writable && v.State == plan.Up && p.allows(share, v.ID) {
			if total, free = total+v.Total, free+v.Free; v.Tier.Rank() < fastest.Rank() {
				fastest = v.Tier
			}
		}
	}
	quota, capped := limits.Quota[fastest]
	if !capped {
		return total, free, len(limits.Volumes) > 0
	}
	return quota, max(p.quotas[share][fastest], 0), true
}
