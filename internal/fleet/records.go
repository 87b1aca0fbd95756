package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

// SpecOf returns a volume as it was last described.
func SpecOf(v namespace.Volume) tiers.Spec {
	spec := tiers.Spec{Name: v.Name}
	_ = json.Unmarshal([]byte(v.Spec), &spec) // one that a restore adopted has none until the next start
	return spec
}

func encode(spec tiers.Spec) string {
	text, _ := json.Marshal(spec) // the configuration admits nothing that could fail
	return string(text)
}

// place is where a volume is.
type place struct{ url, endpoint string }

func placeOf(spec tiers.Spec) place { return place{spec.URL, spec.Endpoint} }

// entry identifies a volume in the configuration file, whatever its other settings are.
type entry struct {
	name string
	place
}

func entryOf(spec tiers.Spec) entry { return entry{spec.Name, placeOf(spec)} }

func names(volumes []namespace.Volume) []string {
	all := make([]string, len(volumes))
	for i, v := range volumes {
		all[i] = v.Name
	}
	return all
}

// pick returns the records that a selector stands for: at least one, or an error.
func pick(all []namespace.Volume, selector string) ([]namespace.Volume, error) {
	s, err := objectives.ParseSelector(selector)
	if err != nil {
		return nil, report.InputError{Err: err}
	}
	if s.IsWriter() || s.IsReaders() {
		return nil, report.BadInput("%q depends on a file; write a volume, a host, a tier, a label or a host list", selector)
	}
	all = slices.DeleteFunc(slices.Clone(all), func(v namespace.Volume) bool { return !v.InUse() })
	volumes := make([]objectives.Volume, len(all))
	for i, v := range all {
		spec := SpecOf(v)
		volumes[i] = objectives.Volume{Name: v.Name, Tier: string(spec.Tier), Host: spec.Host, Labels: spec.Labels}
	}
	var selected []namespace.Volume
	for _, i := range s.Select(volumes) {
		selected = append(selected, all[i])
	}
	if selected == nil {
		return nil, report.BadInput("no volume is called %q, or has that host, tier or label; `mds volume list` shows them", selector)
	}
	return selected, nil
}

// pick is for commands, which only main takes.
func (f *Fleet) pick(selector string) ([]namespace.Volume, error) {
	if f.follows() {
		return nil, ErrNotMain
	}
	all, err := f.ns.Volumes()
	if err != nil {
		return nil, err
	}
	return pick(all, selector)
}

// Declared returns the volumes that there are: those that the file lists and no command has removed,
// and those that a command has added.
func Declared(records []namespace.Volume, file []tiers.Spec) []tiers.Spec {
	listed, added := declared(records, file)
	return append(listed, added...)
}

// declared lets the file take over an added volume that it lists by the same name and URL.
func declared(records []namespace.Volume, file []tiers.Spec) (listed, added []tiers.Spec) {
	ignored, inFile := make(map[entry]bool), make(map[entry]bool)
	for _, v := range records {
		if v.StillListed {
			ignored[entryOf(SpecOf(v))] = true
		}
	}
	for _, spec := range file {
		if !ignored[entryOf(spec)] {
			listed, inFile[entryOf(spec)] = append(listed, spec), true
		}
	}
	for _, v := range records {
		if v.InUse() && v.Added && !inFile[entryOf(SpecOf(v))] {
			added = append(added, SpecOf(v))
		}
	}
	return listed, added
}

// reconcile returns a record for each volume that has, or had, a name.
func reconcile(all []namespace.Volume, file []tiers.Spec) ([]namespace.Volume, error) {
	listed, added := declared(all, file)
	specs := slices.Concat(added, listed)
	if len(added) > 0 {
		if err := config.CheckApart(specs); err != nil {
			return nil, report.BadInput("the configuration clashes with a volume that `mds volume add` added: %w. "+
				"To take that volume over, list it by the same name and url", err)
		}
	}
	inFile, byName, held := make(map[entry]bool), make(map[string]namespace.Volume), heldNumbers(all)
	for _, spec := range file {
		inFile[entryOf(spec)] = true
	}
	var records []namespace.Volume
	for _, v := range all {
		if v.InUse() {
			byName[v.Name] = v
		} else if v.Removed {
			v.StillListed = v.StillListed && inFile[entryOf(SpecOf(v))]
			records = append(records, v)
		}
	}
	for i, spec := range specs {
		v, known := byName[spec.Name]
		if known && spec.Source == "" && SpecOf(v).Source != "" {
			return nil, report.BadInput("volume %s is an adopted source, which the configuration must not list; take that entry out", spec.Name)
		}
		if !known {
			v.ID = held[placeOf(spec)]
		}
		v.Name, v.Spec, v.Added, v.Absent = spec.Name, encode(spec), i < len(added), false
		delete(byName, spec.Name)
		if !time.Now().Before(v.PausedUntil) {
			v.PausedUntil = time.Time{}
		}
		records = append(records, v)
	}
	for _, v := range byName {
		v.Absent = true
		records = append(records, v)
	}
	return records, nil
}

// heldNumbers finds the numbers that a refused or interrupted command may have left in a marker.
func heldNumbers(all []namespace.Volume) map[place]namespace.VolumeID {
	held := make(map[place]namespace.VolumeID)
	for _, v := range all {
		if v.Name == "" && v.Spec != "" {
			held[placeOf(SpecOf(v))] = v.ID
		}
	}
	return held
}

// Attach fills an empty set with the volumes of the configuration file, as commands have changed them.
func Attach(ns *namespace.Namespace, set *tiers.Set, file []tiers.Spec, open Opener) error {
	records, err := ns.UpdateVolumes(func(all []namespace.Volume) ([]namespace.Volume, error) { return reconcile(all, file) })
	if err != nil {
		return err
	}
	return attach(ns, set, records, open)
}

// attach makes members of the volumes that are not yet, and has all follow their records.
func attach(ns *namespace.Namespace, set *tiers.Set, records []namespace.Volume, open Opener) (err error) {
	for _, record := range records {
		id, spec := uint32(record.ID), SpecOf(record)
		m := set.Get(id)
		if m == nil && attachable(record) {
			v, failure := open(spec, tiers.Marker{Cluster: ns.Cluster(), Volume: id})
			if failure != nil {
				err = cmp.Or(err, fmt.Errorf("open the volumes: %w", failure))
				continue
			}
			// One that was given up before it was ever reached must not be marked now.
			m = set.Add(id, spec, v, record.Claimed || record.Lost)
		}
		if m != nil && record.InUse() {
			follow(m, record)
		}
	}
	// These come last, so that the planner never sees a host without its drives.
	for _, record := range records {
		if m := set.Get(uint32(record.ID)); record.Removed && (m == nil || !m.Health().Removed) {
			if set.Remove(uint32(record.ID), SpecOf(record)); m != nil {
				_ = m.Volume.Close() // no file has a good copy there
			}
		}
	}
	return err
}

func attachable(v namespace.Volume) bool { return v.InUse() && !v.Absent && v.Spec != "" }
