package fleet

import (
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// unscanned names the sources that may have files of which the namespace knows nothing yet. A lost one is given up.
func (f *Fleet) unscanned(volumes []namespace.Volume) (holdups []report.Holdup, _ error) {
	shares, err := f.ns.Shares()
	for _, share := range shares {
		if err != nil {
			break
		}
		err = f.ns.View(share.ID, func(v *namespace.View) error {
			for _, a := range v.Adoptions() {
				i := slices.IndexFunc(volumes, func(v namespace.Volume) bool { return v.ID == a.Volume && !v.Lost })
				if skipped := max(a.Skipped, a.SkippedBefore); i >= 0 && a.Unscanned+skipped > 0 {
					reason := fmt.Sprintf("source %s has %d folders that are not scanned yet, and %d entries that were skipped; "+
						"see `mds adopt %[1]s`, and scan again or exclude them", volumes[i].Name, a.Unscanned, skipped)
					holdups = append(holdups, report.Holdup{Path: "/" + share.Name, Reason: reason})
				}
			}
			return nil
		})
	}
	return holdups, err
}
