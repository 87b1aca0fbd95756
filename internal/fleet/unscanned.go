package fleet

import (
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/namespace"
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
				if i >= 0 && a.Unscanned > 0 {
					reason := fmt.Sprintf("%d folders of source %s have yet to be scanned; see `mds adopt %[2]s`", a.Unscanned, volumes[i].Name)
					holdups = append(holdups, report.Holdup{Path: "/" + share.Name, Reason: reason})
				}
			}
			return nil
		})
	}
	return holdups, err
}
