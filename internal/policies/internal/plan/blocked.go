package plan

import (
	"fmt"
	"slices"
	"strings"
)

func (p *planner) blockf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.plan.Blocked, text) {
		p.plan.Blocked = append(p.plan.Blocked, text)
	}
}

// whyKeep returns why the prohibited copy on v must stay beside the rest, or "" if it can go.
func (p *planner) whyKeep(v *volume, rest []*volume) string {
	if short := unmet(p.needs, rest); len(short) > 0 {
		return fmt.Sprintf("%s asks for %s, and keeping data safe comes first", short[0].by, short[0])
	}
	if len(rest) == 0 {
		return "it is the last good copy"
	}
	for _, pl := range slices.Concat(p.placements, p.hostPlacements(v)) {
		// A placement that only prohibited volumes could meet has lost to the prohibition.
		possible := func(o *volume) bool { return o.State != Gone && p.welcome(o) }
		if pl.pool.has(v) && !pl.metBy(rest) && slices.ContainsFunc(pl.pool.members, possible) {
			return fmt.Sprintf("%q asks for a copy on %s, and there is no other yet", pl.objective, pl.what)
		}
	}
	return ""
}

// blockKept explains the prohibited copies that will outlast the work under way.
func (p *planner) blockKept(left []*volume) {
	coming := p.future[len(p.counted):]
	then := slices.Concat(left, coming)
	good := filter(then, func(v *volume) bool { return v.State == Up })
	then = p.shed(then, good)
	good = filter(then, func(v *volume) bool { return v.State == Up })
	for _, v := range filter(then, p.bans.forbid) {
		rest := p.standIns(good, v)
		why := p.whyKeep(v, rest)
		if down := filter(without(then, v), func(o *volume) bool { return o.State != Up }); len(down) > 0 {
			why += " (unreachable: " + names(down) + ")"
		} else if len(rest) == 0 {
			why += " (" + p.whyNoHome() + ")"
		}
		if b := p.bans.on(v); b.absolute {
			p.blockf("the copy on %s is to leave, but %s", v.Name, why)
			continue
		}
		p.blockf("%s forbids a copy on %s, but %s", p.bans.on(v).by, v.Name, why)
	}
}

func (p *planner) blockPlacement(pl placement) {
	why := p.whyNoTarget(pl.pool.members)
	switch {
	case !pl.writer || len(pl.pool.members) > 0:
	case p.file.Writer == "":
		why = "the file's writer is not a host with an NVMe volume"
	default:
		why = p.file.Writer + " has no NVMe volume"
	}
	p.blockf("%q asks for a copy on %s, but %s", pl.objective, pl.what, why)
}

// whyNoTarget says why no volume of these can take an allowed copy.
func (p *planner) whyNoTarget(members []*volume) string {
	if len(members) == 0 {
		return "there is no such volume"
	}
	if allowed := filter(members, p.bans.allow); len(allowed) > 0 {
		return p.unavailable(allowed)
	}
	return fmt.Sprintf("%s forbids it, and a prohibition beats a placement", p.bans.on(members[0]).by)
}

// whyNoHome says why the file can have no allowed copy at all.
func (p *planner) whyNoHome() string {
	if allowed := filter(p.cluster.candidates(p.bans).members, p.bans.allow); len(allowed) > 0 {
		return p.unavailable(allowed)
	}
	return "the objectives allow no volume"
}

func (p *planner) blockNeed(n need) {
	why := "no other volume would add to that"
	if useful := filter(p.cluster.all.members, func(v *volume) bool { return !p.bans.bar(v) && !v.Adopted && n.gain(p.relied, v) > 0 }); len(useful) > 0 {
		why = p.unavailable(useful)
	}
	if n.worth != nil {
		p.blockf("%s asks for %s, but %s", n.by, n, why)
		return
	}
	p.blockf("%s asks for %s, but only %.4g can be had: %s", n.by, n, n.level(p.relied), why)
}

func (p *planner) blockUnreachable() {
	var known []*volume
	for _, id := range p.file.Copies {
		if v := p.cluster.byID[id]; v != nil {
			known = append(known, v)
		}
	}
	if len(known) == 0 {
		p.blockf("the file has no copy on any volume")
		return
	}
	p.blockf("no copy can be read: %s", p.unavailable(known))
}

// unavailable says why volumes were passed over.
func (p *planner) unavailable(volumes []*volume) string {
	var parts []string
	describe := func(is func(*volume) bool, one, many string) {
		if some := filter(volumes, is); len(some) == 1 {
			parts = append(parts, names(some)+one)
		} else if len(some) > 1 {
			parts = append(parts, names(some)+many)
		}
		volumes = filter(volumes, func(v *volume) bool { return !is(v) })
	}
	describe(func(v *volume) bool { return v.State == Up && v.Adopted }, " is adopted, and takes no new data", " are adopted, and take no new data")
	describe(func(v *volume) bool { return v.State == Up && v.Paused }, " is paused", " are paused")
	describe(func(v *volume) bool { return v.State == Up && !v.fitsWell(p.file.Size) }, " has no room", " have no room")
	describe(func(v *volume) bool { return v.State == Up }, " is beyond the share's quota", " are beyond the share's quota")
	describe(func(*volume) bool { return true }, " is unreachable", " are unreachable")
	return strings.Join(parts, " and ")
}

func names(volumes []*volume) string {
	const most = 3
	var shown []string
	for _, v := range volumes[:min(len(volumes), most)] {
		shown = append(shown, v.Name)
	}
	text := strings.Join(shown, ", ")
	if len(volumes) > most {
		text += fmt.Sprintf(" and %d more", len(volumes)-most)
	}
	return text
}
