package tiers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/source"
)

// OnDelete implements source.Source.
func (a *adopted) OnDelete(fn source.InUse) { a.inUse.Store(&fn) }

// Delete removes a file from a source that is taken over, under all the names on record, and does nothing to
// any other source. It fails with source.ErrLeft if the file has changed.
func (a *adopted) Delete(ctx context.Context, file Origin) error {
	if !a.takeOver.Load() {
		return nil
	}
	names := []string{file.Path}
	if file.Links != "" {
		names = slices.AppendSeq(names, strings.SplitSeq(strings.TrimSuffix(file.Links, "\x00"), "\x00"))
	}
	if needed, err := a.needed(ctx, names, file.Stamp); needed || err != nil {
		return a.wrap(err)
	}
	left := a.wrap(fmt.Errorf("%q: %w", file.Path, source.ErrLeft))
	// The names go in order, so if the first is gone, an earlier attempt may have moved the ctime.
	for i, name := range names {
		switch found, err := a.at.lookup(ctx, name); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return a.wrap(fmt.Errorf("%q: %w", name, err))
		case found.Stamp == file.Stamp || i > 0 && sameButForCtime(found, file.Stamp):
			if err := a.at.unlink(ctx, name, found.Stamp); errors.Is(err, errChanged) {
				return left
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return a.wrap(fmt.Errorf("deleting %q: %w", name, err))
			}
		case i == 0:
			return left
		}
	}
	return nil
}

// needed reports whether a file is another's copy by now, or an object of a volume that lies in the source.
func (a *adopted) needed(ctx context.Context, names []string, stamp string) (bool, error) {
	own, inUse := nested{at: a.at}, a.inUse.Load()
	for _, name := range names {
		if err := own.check(ctx, name); errors.Is(err, errOwnVolume) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		if inUse == nil {
			continue
		}
		if used, err := (*inUse)(ctx, name, stamp); used || err != nil {
			return used, err
		}
	}
	return false, nil
}

func sameButForCtime(found source.Entry, stamp string) bool {
	return found.Type == source.Regular && len(stamp) > ctimeSize && len(found.Stamp) == len(stamp) &&
		strings.HasPrefix(found.Stamp, stamp[:len(stamp)-ctimeSize])
}
