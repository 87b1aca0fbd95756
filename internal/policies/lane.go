package policies

import (
	"slices"
	"time"
)

// lane is the jobs for one volume.
type lane struct {
	waiting  []*move // by rank
	bytes    int64   // of the jobs that wait or run
	packed   int     // of those that wait
	reshapes int     // of the jobs that wait or run, those that replace a copy
	failures int
	rest     time.Time
}

// places returns how many more jobs can wait. It may be negative.
func (l *lane) places() int {
	if l.packed > 0 {
		return packDepth - len(l.waiting)
	}
	return laneDepth - len(l.waiting)
}

// crowded reports whether the loop has stopped bringing files from the lane's line.
func (l *lane) crowded() bool { return l.places() < laneDepth/2 }

// prune takes some of the waiting jobs out.
func (l *lane) prune(leaves func(*move) bool) {
	l.waiting = slices.DeleteFunc(l.waiting, func(m *move) bool {
		if !leaves(m) {
			return false
		}
		if m.packed {
			l.packed--
		}
		return true
	})
}

// first returns the rank of the lane's next job.
func (l *lane) first() rank {
	if len(l.waiting) == 0 {
		return ranks
	}
	return l.waiting[0].rank
}
