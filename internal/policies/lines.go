package policies

import (
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
)

// line is a durable waiting line. A file stays due until it is aligned; while it waits for an event
// and not for a time, it is due at its line's time, in the far future. The due index thus lists
// each line, and no file that waits is read again, or stands in another's way, before its event.
// The values are stored.
type line int64

const (
	// walking holds the folders whose entries are being evaluated.
	walking line = iota
	// moving holds the files that have a job or a check in memory.
	moving
	// blocked holds those that only another volume or other objectives can help.
	blocked
	// cramped holds those that wait for free space.
	cramped
	// scheduled holds those that wait for an objective's schedule. Their alarms say how long.
	scheduled
	// firstQueue is the first of the lines for a place in a volume's queue.
	firstQueue line = 16
)

// checks stands for the queue of checks where a volume's number is expected.
const checks namespace.VolumeID = 0

var lineEpoch = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// rank orders the backlog, the lowest first: files at risk, and then by priority.
type rank int64

const ranks = 512

func rankOf(safe bool, priority int) rank {
	r := rank(objectives.MaxPriority - priority)
	if safe {
		r += ranks / 2
	}
	return r
}

// queueLine is where a file waits for a place in a volume's queue.
func queueLine(volume namespace.VolumeID, r rank) line {
	return firstQueue + ranks*line(volume) + line(r)
}

func (l line) volume() namespace.VolumeID { return namespace.VolumeID((l - firstQueue) / ranks) }
func (l line) time() time.Time            { return time.UnixMilli(lineEpoch + int64(l)) }

func (l line) list(v *namespace.View, after namespace.ID, limit int) []namespace.ID {
	return v.DueAt(l.time(), after, limit)
}

// occupied returns the lines, from one on, in which something waits.
func occupied(v *namespace.View, from line) (lines []line) {
	for due := v.NextDue(from.time()); !due.IsZero(); due = v.NextDue(due.Add(time.Millisecond)) {
		lines = append(lines, line(due.UnixMilli()-lineEpoch))
	}
	return lines
}
