package tiers

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/terracefs/terrace/internal/source"
)

var errOwnVolume = errors.New("it is part of one of Terrace's own volumes")

// nested finds Terrace's own volumes inside a source, where another spelling of their URL may have hidden
// them. It remembers its answers, so one serves a page.
type nested struct {
	at     sourceDriver
	marked map[string]bool // by the prefix of a folder
}

// check fails with errOwnVolume for a marker, for the objects folder beside one, and for an object in that.
func (n *nested) check(ctx context.Context, path string) error {
	if path == markerName || strings.HasSuffix(path, "/"+markerName) {
		return errOwnVolume
	}
	if !strings.Contains(path, objectsDir) {
		return nil
	}
	i := strings.LastIndex("/"+path+"/", "/"+objectsDir+"/")
	if i < 0 {
		return nil
	}
	if shard, _, _ := strings.Cut(strings.TrimPrefix(path[i+len(objectsDir):], "/"), "/"); shard != "" && !isShard(shard) {
		return nil
	}
	marked, known := n.marked[path[:i]]
	if !known {
		_, err := n.at.lookup(ctx, path[:i]+markerName)
		if marked = err == nil; err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if n.marked == nil {
			n.marked = make(map[string]bool)
		}
		n.marked[path[:i]] = marked
	}
	if marked {
		return errOwnVolume
	}
	return nil
}

// screen leaves of an entry that fails the check only its name, and why.
func (n *nested) screen(ctx context.Context, entries []source.Entry) {
	for i, e := range entries {
		if err := n.check(ctx, e.Path); err != nil {
			entries[i] = source.Entry{Path: e.Path, Name: e.Name, Err: err}
		}
	}
}
