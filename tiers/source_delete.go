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

// Delete removes a file from a source that is taken over, under all the names on record. It leaves a file
// that has changed, and does nothing to any other source.
func (a *adopted) Delete(ctx context.Context, file Origin) error {
	if !a.takeOver.Load() {
		return nil
	}
	names := []string{file.Path}
	if file.Links != "" {
		names = slices.AppendSeq(names, strings.SplitSeq(strings.TrimSuffix(file.Links, "\x00"), "\x00"))
	}
	// The names go in order, so if the first is gone, an earlier attempt may have moved the ctime.
	for i, name := range names {
		switch found, err := a.at.lookup(ctx, name); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return a.wrap(fmt.Errorf("%q: %w", name, err))
		case found.Stamp == file.Stamp || i > 0 && sameButForCtime(found, file.Stamp):
			if err := a.at.unlink(ctx, name, found.Stamp); errors.Is(err, errChanged) {
				return nil
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return a.wrap(fmt.Errorf("deleting %q: %w", name, err))
			}
		case i == 0:
			return nil
		}
	}
	return nil
}

func sameButForCtime(found source.Entry, stamp string) bool {
	return found.Type == source.Regular && len(stamp) > ctimeSize && len(found.Stamp) == len(stamp) &&
		strings.HasPrefix(found.Stamp, stamp[:len(stamp)-ctimeSize])
}
