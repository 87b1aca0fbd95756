package traffic

import (
	"math/bits"

	"github.com/terracefs/terrace/internal/report"
)

// ring holds the steps of one window, up to the newest that has been written.
type ring struct {
	newest int64
	slots  [steps]report.Transfer
}

func (r *ring) at(step int64) report.Transfer {
	if step > r.newest || step <= r.newest-steps || step < 0 {
		return report.Transfer{}
	}
	return r.slots[step%steps]
}

// spread shares bytes out over the steps between two times. All are in nanoseconds.
func (r *ring) spread(bytes report.Transfer, from, until, length int64) {
	from = min(from, until)
	last := until / length
	for step := max(r.newest, last-steps) + 1; step <= last; step++ {
		r.slots[step%steps] = report.Transfer{}
	}
	r.newest = max(r.newest, last)
	// Each step gets the difference of two running sums, so rounding loses no byte.
	between := func(w report.Ways, step int64) report.Ways {
		part := func(n int64) int64 {
			return portion(n, (step+1)*length-from, until-from) - portion(n, step*length-from, until-from)
		}
		return report.Ways{Local: part(w.Local), Remote: part(w.Remote), MDS: part(w.MDS)}
	}
	for step := max(from/length, r.newest-steps+1, 0); step <= last; step++ {
		r.slots[step%steps].Add(report.Transfer{Read: between(bytes.Read, step), Written: between(bytes.Written, step)})
	}
}

// portion returns how many of n bytes have moved when some of their time has passed.
func portion(n, passed, whole int64) int64 {
	switch {
	case passed <= 0:
		return 0
	case passed >= whole:
		return n
	}
	hi, lo := bits.Mul64(uint64(n), uint64(passed))
	quotient, _ := bits.Div64(hi, lo, uint64(whole))
	return int64(quotient)
}
