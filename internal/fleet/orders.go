package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

// Verb is what main has the other groups do. Each first puts main's records in force, so any answer
// acknowledges those. Each may be repeated.
type Verb string

// The verbs. Servers of different releases send them to each other, so their texts stay.
const (
	// CatchUp is no more than that.
	CatchUp Verb = "catch up"
	// Welcome follows the coming of volumes.
	Welcome Verb = "welcome"
	// Look asks which of the volumes are up.
	Look Verb = "look"
	// Survey asks what stands between the volumes and a goal.
	Survey Verb = "survey"
	// Veto asks which files would lose a version with the volumes.
	Veto Verb = "veto"
	// Retire has the group give the volumes up for good, unless such a file is there.
	Retire Verb = "retire"
	// Mourn asks what the loss of the volumes has cost. Obey leaves it to the caller.
	Mourn Verb = "mourn"
)

// Order is a group's part in a command.
type Order struct {
	Verb    Verb                 `json:"verb"`
	Volumes []namespace.VolumeID `json:"volumes"`
	// Goal and Afresh are for Survey.
	Goal   Goal `json:"goal"`
	Afresh bool `json:"afresh"`
	// Successors are for Retire, one for each volume or none.
	Successors []namespace.Volume `json:"successors"`
}

// Answer is what came of an order in one group.
type Answer struct {
	// Group, Shares and Err are filled in by whoever asked. Err names the group.
	Group  string   `json:"-"`
	Shares []string `json:"-"`
	Err    error    `json:"-"`

	Up        []string         `json:"up"`
	Clearance report.Clearance `json:"clearance"`
	Change    report.Change    `json:"change"`
	Loss      report.Loss      `json:"loss"`
}

// Ask gives the other groups, if there are any, an order about some volumes.
func (f *Fleet) Ask(ctx context.Context, order Order, volumes []namespace.Volume) []Answer {
	if f.opts.Ask == nil {
		return nil
	}
	for _, v := range volumes {
		order.Volumes = append(order.Volumes, v.ID)
	}
	return f.opts.Ask(ctx, order)
}

// tell is for an order that can wait: a group that misses it catches up by itself.
func (f *Fleet) tell(ctx context.Context, order Order, result *report.Change) {
	for _, a := range f.Ask(ctx, order, nil) {
		if result.Notes = append(result.Notes, a.notes()...); a.Err != nil {
			result.Notes = append(result.Notes, fmt.Sprintf("%v; it will follow when it is back", a.Err))
		}
	}
}

func (a Answer) notes() (notes []string) {
	for _, note := range a.Change.Notes {
		notes = append(notes, fmt.Sprintf("group %s: %s", a.Group, note))
	}
	return notes
}

// addLeft adds the files that stand in the way in another group. One that has not answered stands in the way itself.
func addLeft(sum *report.Remainder, a Answer, left *report.Remainder) {
	if a.Err != nil {
		sum.Examples = slices.Insert(sum.Examples, 0, report.Holdup{Path: "/" + a.Shares[0], Reason: a.Err.Error()})
	} else if left != nil {
		sum.Files, sum.Bytes, sum.Examples = sum.Files+left.Files, sum.Bytes+left.Bytes, append(sum.Examples, left.Examples...)
	}
}

// addRefusals makes a refusal of result if any group has refused, or has not answered.
func addRefusals(result *report.Change, answers []Answer) {
	for _, a := range answers {
		if result.Notes = append(result.Notes, a.notes()...); a.Err == nil && a.Change.Left == nil {
			continue
		}
		if result.Left == nil {
			result.Left = &report.Remainder{}
		}
		addLeft(result.Left, a, a.Change.Left)
	}
}

// refusalOfAll is refusal for all groups. It changes nothing.
func (f *Fleet) refusalOfAll(ctx context.Context, volumes []namespace.Volume) (report.Change, error) {
	result, err := f.refusal(ctx, volumes)
	if err == nil {
		result.Volumes, result.Notes = names(volumes), []string{}
		addRefusals(&result, f.Ask(ctx, Order{Verb: Veto}, volumes))
	}
	return result, err
}

// retireElsewhere comes before main retires volumes itself. Each group does so in a transaction of its own, and
// never takes it back, so an interruption leaves only volumes that some groups no longer use. They stay draining,
// and the command can be repeated.
func (f *Fleet) retireElsewhere(ctx context.Context, volumes []namespace.Volume, successors []*newcomer) (report.Change, error) {
	result := report.Change{Volumes: names(volumes), Notes: []string{}}
	if f.opts.Ask == nil {
		return result, nil
	}
	leaving := f.leaving(volumes)
	_, err := f.update(func(all []namespace.Volume) (closed []namespace.Volume, _ error) {
		for _, v := range all {
			if v.Draining = true; leaving.volumes[v.ID] && !v.Absent && (!v.Lost || v.LostAlone) {
				closed = append(closed, v)
			}
		}
		return closed, nil
	})
	if err != nil {
		return result, err
	}
	order := Order{Verb: Retire}
	for _, n := range successors {
		order.Successors = append(order.Successors, n.record)
	}
	if addRefusals(&result, f.Ask(ctx, order, volumes)); result.Left != nil {
		f.noteUnfinished(&result)
	}
	return result, nil
}

func (f *Fleet) noteUnfinished(result *report.Change) {
	if f.opts.Ask != nil {
		result.Notes = append(result.Notes, "some groups may have given the volumes up already, so they take no new data; repeat the command")
	}
}

// refuseUpElsewhere keeps a volume that another group may reach from being declared lost.
func (f *Fleet) refuseUpElsewhere(ctx context.Context, selector string) error {
	volumes, err := f.pick(selector)
	if err != nil {
		return err
	}
	volumes = slices.DeleteFunc(volumes, func(v namespace.Volume) bool { return v.Lost && !v.LostAlone })
	if len(volumes) == 0 {
		return nil
	}
	for _, a := range f.Ask(ctx, Order{Verb: Look}, volumes) {
		if a.Err != nil {
			return report.BadInput("%v; the volume may be up there, and a loss cannot be taken back; use --force if you mean it", a.Err)
		}
		if len(a.Up) > 0 {
			return report.BadInput("volume %s is up for group %s, and a loss cannot be taken back; use --force if you mean it", a.Up[0], a.Group)
		}
	}
	return nil
}

// records fails unless all the volumes are on record.
func (f *Fleet) records(ids []namespace.VolumeID) (found []namespace.Volume, err error) {
	all, err := f.ns.Volumes()
	for _, id := range ids {
		i := slices.IndexFunc(all, func(v namespace.Volume) bool { return v.ID == id && v.Name != "" })
		if i < 0 {
			return nil, errors.Join(err, fmt.Errorf("no volume has the number %d", id))
		}
		found = append(found, all[i])
	}
	return found, err
}

// Obey carries out an order in a group that has caught up with main. For Mourn it calls mourn.
func (f *Fleet) Obey(ctx context.Context, order Order, mourn func(context.Context, []namespace.Volume) (report.Loss, error)) (a Answer, err error) {
	if order.Verb == Retire {
		f.membership.Lock()
		defer f.membership.Unlock()
	}
	volumes, err := f.records(order.Volumes)
	if err != nil {
		return a, err
	}
	switch order.Verb {
	case CatchUp:
	case Welcome:
		f.backUp(ctx, &a.Change)
	case Look:
		a.Up = names(slices.DeleteFunc(volumes, func(v namespace.Volume) bool { return !f.inService(v) || !f.member(v.ID).Health().Up }))
	case Survey:
		a.Clearance, err = f.clearance(ctx, volumes, order)
	case Veto:
		a.Change, err = f.refusal(ctx, volumes)
	case Retire:
		a.Change, err = f.giveUp(ctx, volumes, order.Successors)
	case Mourn:
		a.Loss, err = mourn(ctx, volumes)
	default:
		err = fmt.Errorf("this version does not know the order %q", order.Verb)
	}
	return a, err
}

func (f *Fleet) giveUp(ctx context.Context, volumes, successors []namespace.Volume) (report.Change, error) {
	volumes = slices.DeleteFunc(volumes, func(v namespace.Volume) bool { return v.Removed })
	for _, v := range volumes {
		if !v.Draining && !v.Lost && !v.Absent { // main closes it first, so the order is late, as from a former owner
			return report.Change{}, report.BadInput("volume %s has been resumed, and is not given up", v.Name)
		}
	}
	if refusal, err := f.refusal(ctx, volumes); len(volumes) == 0 || refusal.Left != nil || err != nil {
		return refusal, err
	}
	if len(successors) == 0 {
		return f.remove(ctx, volumes)
	}
	var all []*newcomer
	for _, record := range successors {
		if f.member(record.ID) != nil {
			continue
		}
		v, err := f.opts.Open(SpecOf(record), tiers.Marker{Cluster: f.ns.Cluster(), Volume: uint32(record.ID)})
		if err != nil {
			closeAll(all)
			return report.Change{}, err
		}
		all = append(all, &newcomer{record: record, spec: SpecOf(record), volume: v})
	}
	return f.replace(ctx, volumes, all)
}
