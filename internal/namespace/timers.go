package namespace

import "time"

// Timer names one of an inode's times by which files can be listed. The values are stored.
type Timer uint8

// The timers, each named after its field.
const (
	Alarm    Timer = 0
	Deadline Timer = 1
	AtRisk   Timer = 2
)

func (ino *Inode) timers() [3]time.Time {
	return [...]time.Time{Alarm: ino.Alarm, Deadline: ino.Deadline, AtRisk: ino.AtRisk}
}

// upkeepTimes lists the optional times that are stored in milliseconds. New ones go at the end.
func (ino *Inode) upkeepTimes() [6]*time.Time {
	return [...]*time.Time{&ino.Used, &ino.Alarm, &ino.Waiting, &ino.Behind, &ino.Deadline, &ino.AtRisk}
}

func (ino *Inode) noteRisk(now time.Time) {
	if ino.usage().AtRisk == 0 {
		ino.AtRisk = time.Time{}
	} else if ino.AtRisk.IsZero() {
		ino.AtRisk = now
	}
}

func timerPrefix(share ShareID, timer Timer) key { return append(shareKey(share), byte(timer)) }

func timerKey(timer Timer, t time.Time, id ID) key {
	return timerPrefix(id.Share(), timer).time(t).uint64(uint64(id))
}

func (tx *Tx) reindexTimers(id ID, old, ino *Inode) {
	before := old.timers()
	for i, t := range ino.timers() {
		if was := before[i]; was.UnixMilli() != t.UnixMilli() {
			tx.mark(tTimers, timerKey(Timer(i), was, id), !was.IsZero(), false)
			tx.mark(tTimers, timerKey(Timer(i), t, id), false, !t.IsZero())
		}
	}
}

// Expired lists up to limit files whose timer is not after a time, earliest first. It also returns
// the time of the first one that it left out, or zero.
func (v *View) Expired(timer Timer, by time.Time, limit int) (ids []ID, next time.Time) {
	return v.byTime(tTimers, timerPrefix(v.share, timer), by, limit)
}

// CountExpired is how many files Expired would list with no limit.
func (v *View) CountExpired(timer Timer, by time.Time) (n int64) {
	prefix := timerPrefix(v.share, timer)
	for k := range v.r.Scan(tTimers, prefix, nil) {
		if timeAt(k, len(prefix)).After(by) {
			break
		}
		n++
	}
	return n
}
