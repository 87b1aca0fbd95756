package audit

import (
	"context"
	"errors"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// Recoverable lists the files at or below a path that are lost or have an older version.
func (a *Auditor) Recoverable(ctx context.Context, path string) (report.Recovery, error) {
	return a.survey(ctx, path, func(_ Ledger, _ tree.File, c report.Casualty) (report.Casualty, error) { return c, nil })
}

// Recover brings back the last safe version of each lost file at or below a path. With force, it
// also discards current versions that still have a good copy.
func (a *Auditor) Recover(ctx context.Context, path string, force bool) (report.Recovery, error) {
	wanted := func(c report.Casualty) bool {
		return c.State == report.Recoverable || force && c.State == report.Intact && c.Kept != nil
	}
	errChanged := errors.New("the file has changed")
	return a.survey(ctx, path, func(ledger Ledger, f tree.File, c report.Casualty) (report.Casualty, error) {
		if !wanted(c) {
			return c, nil
		}
		err := a.Clients.Alter(ctx, f.ID, func() error {
			_, err := a.Namespace.Change(f.ID, func(tx *namespace.Tx, ino *namespace.Inode) error {
				if c = ledger.Assess(ino, f.Path); !wanted(c) || ino.Version != f.Version {
					return errChanged
				}
				ino.Recover(tx.Now)
				c.State = report.Recovered
				return nil
			})
			return err
		})
		if errors.Is(err, errChanged) || errors.Is(err, namespace.ErrStale) {
			c.Detail, err = "it changed meanwhile, and was left alone", nil
		}
		return c, err
	})
}

func (a *Auditor) survey(ctx context.Context, path string,
	treat func(Ledger, tree.File, report.Casualty) (report.Casualty, error),
) (report.Recovery, error) {
	top, err := tree.Find(a.Namespace, path)
	if err != nil {
		return report.Recovery{}, err
	}
	ledger, err := ReadLedger(a.Namespace)
	if err != nil {
		return report.Recovery{}, err
	}
	result := report.Recovery{Path: report.Path(top.Path), Files: []report.Casualty{}}
	err = tree.Walk(ctx, a.Namespace, top, func(f tree.File) error {
		c := ledger.Assess(f.Inode, f.Path)
		if c.Kept == nil && c.State != report.Gone {
			return nil
		}
		c, err := treat(ledger, f, c)
		result.Files = append(result.Files, c)
		return err
	})
	Sort(result.Files)
	return result, err
}
