package mover

import (
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/tiers"
)

// pack makes a pack, and notes in the result what became of each member.
func (m *Mover) pack(t *task, transfer tiers.Transfer, result *job.Result) error {
	files := make([]tiers.PackFile, len(t.Members))
	for i, f := range t.Members {
		files[i] = tiers.PackFile{
			Source: f.Origin.Object(f.Source, f.In), Size: f.Size, Want: f.Checksum,
			Path: string(f.Path), Mode: f.Mode, UID: f.UID, GID: f.GID, Mtime: time.Unix(f.Mtime, 0),
		}
	}
	transfer.Progress = func(done int64) { m.ledger.advance(t, min(done, t.Size)) } // headers are no progress
	size, packed, err := tiers.Pack(t.ctx, transfer, files)
	result.Size = size
	var unread job.Fault // finding it takes a probe, so all members share one
	for _, f := range packed {
		outcome := job.Packed{Offset: f.Offset, Checksum: f.Checksum}
		if f.Err != nil {
			// A thousand errors must fit in one request.
			outcome.Fault, outcome.Error = job.Damaged, fmt.Sprintf("%.200s", f.Err)
		}
		if f.Err != nil && !isDamage(f.Err) {
			if unread == "" {
				unread = m.blame(t, f.Err)
			}
			outcome.Fault = unread
		}
		result.Members = append(result.Members, outcome)
	}
	return err
}
