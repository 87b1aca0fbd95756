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
	own := nested{at: a.at}
	for _, name := range names {
		if err := own.check(ctx, name); errors.Is(err, errOwnVolume) {
			return nil
		} else if err != nil {
			return a.wrap(err)
		}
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

func sameButForCtime(found source.Entry, stamp string) bool {
	return found.Type == source.Regular && len(stamp) > ctimeSize && len(found.Stamp) == len(stamp) &&
		strings.HasPrefix(found.Stamp, stamp[:len(stamp)-ctimeSize])
}
