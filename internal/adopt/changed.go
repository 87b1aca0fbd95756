package adopt

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/source"
)

// takeUp follows a file that a reader has found changed or gone, so that it need not wait for a scan.
func (s *site) takeUp(ctx context.Context, path string, object uint64) {
	if !s.begin() {
		return
	}
	defer s.running.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	if err := s.refresh(ctx, path, object); err != nil && ctx.Err() == nil {
		s.log.Warn("cannot take up a change in a source", "path", path, "error", err)
	}
}

func (s *site) refresh(ctx context.Context, path string, object uint64) error {
	f, key, ino := s.locate(path)
	if ino == nil || ino.Copy(object) == nil {
		return nil
	}
	e, err := s.lookup(ctx, path)
	if err == nil && e.Type == source.Regular && e.fault() == nil {
		return s.follow(ctx, f, &e)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for other := range strings.SplitSeq(ino.Copy(object).Origin.Links, "\x00") {
		if f, _, same := s.locate(other); same != nil && same.ID == ino.ID {
			if e, err := s.lookup(ctx, other); err == nil && e.fault() == nil {
				return s.follow(ctx, f, &e)
			}
		}
	}
	// Nobody has asked for a scan, so a good copy is not given up.
	if filled, err := s.probe(ctx); !filled || err != nil || s.hasOtherCopy(ino) || ino.Kept != nil {
		return err
	}
	return s.drop(ctx, f, key, removed)
}

// locate finds what a file in the source has become. That is nil if it is nothing.
func (s *site) locate(path string) (f namespace.SourceFolder, key string, ino *namespace.Inode) {
	_ = s.ns.View(s.share, func(v *namespace.View) error { // a failure leaves it to the next scan
		f.ID, key, ino = v.Locate(s.volume, path)
		f, _ = v.SourceFolder(s.volume, f.ID)
		return nil
	})
	return f, key, ino
}
