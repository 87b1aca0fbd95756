package tiers

import (
	"context"
	"os"
)

// OpenObject opens an object for reading or for writing, to be passed to another process. It first
// goes by the folder's path again, in case another disk is there now.
func (f *folder) OpenObject(ctx context.Context, id uint64, write bool) (*os.File, error) {
	held := f.root.Load()
	if now, err := os.Stat(f.path); err != nil || held == nil || !os.SameFile(held.identity, now) {
		if _, err := f.attach(); err != nil {
			return nil, f.wrap(err)
		}
	}
	flag := os.O_RDONLY
	if write {
		flag = os.O_WRONLY
	}
	file, err := f.open(ctx, Object{ID: id}, flag)
	return file, f.wrap(err)
}
