package policies

import (
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// addLate adds the files that have been overdue, and at risk, the longest.
func (e *Engine) addLate(status *report.Status) error {
	now := time.Now()
	for _, share := range e.shares {
		var overdue, atRisk []namespace.ID
		err := e.ns.View(share.ID, func(v *namespace.View) error {
			overdue, _ = v.Expired(namespace.Deadline, now, 1)
			atRisk, _ = v.Expired(namespace.AtRisk, now, 1)
			return nil
		})
		if err != nil {
			return err
		}
		status.Backlog.MostOverdue = e.older(status.Backlog.MostOverdue, share, overdue, func(ino *namespace.Inode) time.Time { return ino.Deadline })
		status.OldestAtRisk = e.older(status.OldestAtRisk, share, atRisk, func(ino *namespace.Inode) time.Time { return ino.AtRisk })
	}
	return nil
}

// older chooses between a file, which may be nil, and the first of some others.
func (e *Engine) older(known *report.Since, share namespace.Share, ids []namespace.ID, since func(*namespace.Inode) time.Time) *report.Since {
	if len(ids) == 0 {
		return known
	}
	ino, err := e.ns.Inode(ids[0])
	if err != nil || since(ino).IsZero() || known != nil && known.Since.Before(since(ino)) {
		return known // it may have changed since it was listed
	}
	return &report.Since{Path: tree.Name(e.ns, share, ino), Size: ino.Size, Since: since(ino)}
}
