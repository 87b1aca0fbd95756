package plan

import "slices"

const staySafeText = "copies that survive the loss of a host, as the file has now"

// refuges returns what a file needs, whatever its objectives say, while it has a copy on a volume
// that is paused, or that it must leave.
func (p *planner) refuges() (all []need) {
	if i := slices.IndexFunc(p.counted, p.bans.bar); i >= 0 {
		by := p.bans.on(p.counted[i]).by
		// Two NVMe copies are not kept up: any file has two in the middle of its move.
		if slices.ContainsFunc(p.counted, func(v *volume) bool { return !v.onGPU && p.bans.bar(v) }) {
			all = append(all, staySafe(by))
		}
		all = append(all, need{by: by, amount: 1, text: "a copy on another volume", worth: func(_ []*volume, v *volume) float64 {
			return one(!p.bans.bar(v))
		}})
	}
	if slices.ContainsFunc(p.counted, func(v *volume) bool { return v.Paused }) {
		// A copy that is down now is no stand-in for one that is about to be.
		all = append(all, need{by: thePause, amount: 1, text: "a reachable copy on a volume that is not paused", worth: func(_ []*volume, v *volume) float64 {
			return one(!v.Paused && v.State == Up)
		}})
	}
	return all
}

// staySafe is met by the copies that safe accepts.
func staySafe(by asker) need {
	return need{by: by, amount: 2, text: staySafeText, worth: func(others []*volume, v *volume) float64 {
		if !v.onGPU {
			return 2
		}
		return one(!sharesDomain(others, v))
	}}
}

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
