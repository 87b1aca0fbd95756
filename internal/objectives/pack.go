package objectives

import "slices"

// PacksOn returns the indexes of the volumes on which the objective wants small files packed: those
// that it places copies on or, if it names none, all. Writer and readers stand for the tier nvme.
func (o *Objective) PacksOn(volumes []Volume) (picked []int) {
	selectors := slices.Concat(o.PlaceOn, o.PlaceOnEvery)
	if !o.Pack || len(selectors) == 0 {
		return indexes(volumes, func(Volume) bool { return o.Pack })
	}
	for _, s := range selectors {
		if s.IsWriter() || s.IsReaders() {
			s = Selector{kind: byTier, text: "nvme"}
		}
		picked = append(picked, s.Select(volumes)...)
	}
	return picked
}
