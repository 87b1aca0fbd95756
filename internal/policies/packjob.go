package policies

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

// packBytes bounds the members of one pack, which a mover holds in memory.
const packBytes = 8 << 20

// linger is the longest that a small file waits for others to share its pack.
func (t Timing) linger() time.Duration { return t.Tick / 4 }

// gather takes a lane's move at an index, and all after it that can share its pack, and returns the
// job for them. Takes says from where the mover would do a move. The caller holds the queue's lock.
func (e *Engine) gather(l *lane, at int, takes func(*move) namespace.VolumeID) *move {
	first := l.waiting[at]
	pack := &move{file: first.file, path: first.path, target: first.target, mover: first.mover, source: first.source}
	most := int64(packBytes)
	for _, bandwidth := range [...]int64{e.bandwidth(pack.source.Volume), e.bandwidth(pack.target)} {
		if bandwidth > 0 {
			most = min(most, bandwidth/2) // so that it is not a long job
		}
	}
	for _, m := range l.waiting[at:] {
		if m != first && (!m.packed || m.file.Share() != first.file.Share() || pack.size+m.size > most || takes(m) != pack.source.Volume) {
			continue
		}
		m.mover, m.source = pack.mover, pack.source
		if pack.members, pack.size = append(pack.members, m), pack.size+m.size; len(pack.members) == job.MaxMembers {
			break
		}
	}
	return pack
}

// preparePack is prepare for a pack. It ends the moves whose files have changed, and leaves them out.
func (e *Engine) preparePack(tx *namespace.Tx, pack *move) (j job.Job) {
	from, to := e.member(pack.source.Volume), e.member(pack.target)
	if from == nil || to == nil {
		return j
	}
	// Files are listed, and so mostly read, in the order in which they were made.
	slices.SortFunc(pack.members, func(a, b *move) int { return cmp.Compare(a.file, b.file) })
	members := make([]*move, 0, len(pack.members))
	for _, m := range pack.members {
		ino, source := m.current(&tx.View)
		if source == nil {
			e.queue.finish(m, false, failure{})
			continue
		}
		e.queue.assign(m, *source, ino.Checksum != 0)
		m.readership, members, j.Size = ino.Readership(), append(members, m), j.Size+m.size
		j.Members = append(j.Members, job.Member{
			Path: []byte(m.path), Source: source.Object, In: tiers.Extent(source.Extent), Size: ino.Size, Checksum: tiers.Checksum(ino.Checksum),
			Mode: ino.Mode, UID: ino.UID, GID: ino.GID, Mtime: ino.Mtime.Unix(),
		})
	}
	if pack.members = members; len(members) == 0 {
		return j
	}
	j.ID, j.From, j.To = tx.ReservePack(pack.target, len(members)), e.jobVolume(from), e.jobVolume(to)
	if j.Path = report.Path(members[0].path); len(members) > 1 {
		j.Path += fmt.Sprintf(" and %d more", len(members)-1)
	}
	return j
}

// acceptPack commits the members that the mover has verified and whose files are as they were.
func (e *Engine) acceptPack(pack *move, result job.Result) error {
	err := checkLayout(pack.members, result)
	if err == nil && result.Size > 0 {
		err = e.findPack(pack, result.Size)
	}
	if err != nil {
		e.suspect(pack.target)
		return e.giveUp(pack, 0, failure{job.Target, err.Error()})
	}
	var named []bool
	err = e.landings.commit(pack.members, func() error {
		return e.ns.Update(pack.file.Share(), func(tx *namespace.Tx) (err error) {
			named, err = namePack(tx, pack, result)
			return err
		})
	})
	committed := slices.Contains(named, true)
	if err == nil && !committed {
		err = e.abandon(pack.file.Share(), 0, pack.object)
	}
	if err != nil {
		return err
	}
	e.queue.disband(pack, committed)
	e.finishMembers(pack, result.Members, named)
	return nil
}

// checkLayout refuses a report that could make a file name bytes that are not its own.
func checkLayout(members []*move, result job.Result) error {
	if len(result.Members) != len(members) {
		return fmt.Errorf("the mover reported on %d members of a pack of %d", len(result.Members), len(members))
	}
	var end int64
	for i, got := range result.Members {
		if got.Fault != "" {
			continue
		}
		if got.Checksum == 0 || got.Offset <= end || result.Size < members[i].size || got.Offset > result.Size-members[i].size {
			return fmt.Errorf("the mover gave no checksum, or an impossible place, for %s", report.Path(members[i].path))
		}
		end = got.Offset + members[i].size
	}
	return nil
}

// findPack is adopt for a pack, which keeps an owner that no client is ever told.
func (e *Engine) findPack(pack *move, size int64) error {
	ctx, cancel := context.WithTimeout(e.ctx, volumeTimeout)
	defer cancel()
	target := e.member(pack.target)
	if target == nil || target.Health().Lost {
		return fmt.Errorf("volume %s is lost or removed", e.volumeName(pack.target))
	}
	info, err := target.Volume.Stat(ctx, tiers.Object{ID: pack.object})
	if err == nil && info.Size != size {
		err = fmt.Errorf("volume %s: the new pack has %d bytes, not %d", target.Spec.Name, info.Size, size)
	}
	return err
}

// namePack gives the files their copies, and says which took one.
func namePack(tx *namespace.Tx, pack *move, result job.Result) (named []bool, err error) {
	named = make([]bool, len(pack.members))
	if tx.ReservedOn(pack.object) == 0 { // its volume was removed
		return named, nil
	}
	record := namespace.Pack{ID: pack.object, Volume: pack.target, Size: result.Size, Readership: pack.members[0].readership}
	var files []*namespace.Inode
	for i, m := range pack.members {
		got := result.Members[i]
		if got.Fault != "" {
			continue
		}
		record.Written = namespace.Tally{Count: record.Written.Count + 1, Bytes: record.Written.Bytes + m.size}
		record.Mixed = record.Mixed || m.readership != record.Readership
		made := namespace.Copy{
			Volume: pack.target, Object: pack.object + 1 + uint64(i),
			Extent: namespace.Extent{Pack: pack.object, Offset: got.Offset, Length: m.size},
		}
		if ino, err := tx.Inode(m.file); err == nil && m.addCopy(ino, made, uint64(got.Checksum)) == nil {
			named[i], files = true, append(files, ino)
		} else {
			record.Mixed = true // its bytes are in the pack, and it may have changed hands before they were read
		}
	}
	if len(files) == 0 {
		return named, nil
	}
	return named, tx.NamePack(record, files)
}

// finishMembers ends each move of a pack by its own outcome.
func (e *Engine) finishMembers(pack *move, outcomes []job.Packed, named []bool) {
	var suspects []int
	for i, m := range pack.members {
		switch why := (failure{outcomes[i].Fault, outcomes[i].Error}); {
		case named[i]:
			if e.queue.finish(m, true, failure{}); m.replaces != 0 && !m.source.Packed() {
				e.recallSoon(m.file)
			}
		case why.fault == job.Damaged:
			suspects = append(suspects, i)
		case why.fault == "":
			e.queue.finish(m, false, failure{job.Stopped, "the file changed while it was copied"})
		default:
			e.suspect(m.source.Volume)
			e.queue.finish(m, false, why)
		}
	}
	if len(suspects) > 0 {
		e.spawn(func(ctx context.Context) {
			for _, i := range suspects {
				e.settleSuspect(ctx, pack.members[i], failure{job.Damaged, outcomes[i].Error})
			}
		})
	}
}

// assign notes the copy that a member is made from.
func (q *queue) assign(m *move, source namespace.Copy, summed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	m.source, m.summed = source, summed
}

// disband ends a pack's job, and leaves its members for the caller to end.
func (q *queue) disband(pack *move, committed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.release(pack); committed {
		q.verdicts.put(pack.object, job.Committed)
	}
	q.announce()
}
