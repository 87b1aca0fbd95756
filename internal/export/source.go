package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
	"github.com/terracefs/terrace/internal/xdr"
)

const (
	// page is how many entries one view reads.
	page = 256
	// volumeTimeout bounds one small request to a volume.
	volumeTimeout = 30 * time.Second
	chunkSize     = 1 << 20
)

var errRemoved = report.BadInput("it was removed during the export")

// Source has the files to export: a Store, or a client of the mds that has one. A file that does not
// exist is a report.InputError.
type Source interface {
	Find(ctx context.Context, path string) (report.Node, error)
	Node(ctx context.Context, id uint64) (report.Node, error)
	// Entries returns some of a folder's entries after a cookie, and none at its end.
	Entries(ctx context.Context, folder, after uint64) ([]report.Node, error)
	// Read writes one copy of a file to w, and fails unless that has the Node's Size and Checksum. Of an open
	// file it writes the first Size bytes.
	Read(ctx context.Context, w io.Writer, f report.Node, copyID uint64) error
	// Skipped lists what the latest scans of adopted sources have left out at or below a path.
	Skipped(ctx context.Context, path string) ([]report.Failure, error)
}

// Store is a Source that reads metadata and volumes. It changes neither, and disturbs no client.
type Store struct {
	Namespace *namespace.Namespace
	Volumes   *tiers.Set
	// Taken is when the metadata was backed up, or zero if it is live.
	Taken time.Time
}

// Find implements Source.
func (s *Store) Find(ctx context.Context, path string) (report.Node, error) {
	f, err := tree.Reach(ctx, s.Namespace, path)
	if err != nil {
		return report.Node{}, err
	}
	return s.Node(ctx, uint64(f.ID))
}

// Node implements Source.
func (s *Store) Node(ctx context.Context, id uint64) (n report.Node, err error) {
	var ino *namespace.Inode
	err = s.view(id, func(v *namespace.View, found *namespace.Inode) error {
		ino, n = found, s.describe(v, found)
		return nil
	})
	if err == nil && n.Open {
		s.catchUp(ctx, &n, ino)
	}
	return n, err
}

func (s *Store) view(id uint64, fn func(*namespace.View, *namespace.Inode) error) error {
	return s.Namespace.View(namespace.ID(id).Share(), func(v *namespace.View) error {
		ino, err := v.Inode(namespace.ID(id))
		if errors.Is(err, namespace.ErrStale) {
			return errRemoved
		} else if err != nil {
			return err
		}
		return fn(v, ino)
	})
}

// Entries implements Source. The size and mtime of an open file may lag; Node has the true ones.
func (s *Store) Entries(ctx context.Context, folder, after uint64) (nodes []report.Node, err error) {
	err = s.Namespace.Scanned(ctx, func() (err error) {
		nodes, err = s.entries(folder, after)
		return err
	})
	return nodes, err
}

func (s *Store) entries(folder, after uint64) ([]report.Node, error) {
	nodes := []report.Node{}
	err := s.view(folder, func(v *namespace.View, dir *namespace.Inode) error {
		return v.List(dir.ID, after, func(e namespace.Entry, ino *namespace.Inode) bool {
			n := s.describe(v, ino)
			n.Name, n.Cookie = []byte(e.Name), e.Cookie
			nodes = append(nodes, n)
			return len(nodes) < page
		})
	})
	if len(nodes) > 0 {
		nodes[len(nodes)-1].Last = err == nil && len(nodes) < page
		return nodes, nil // the next call meets the error again
	}
	return nodes, err
}

func instant(t time.Time) report.Instant {
	return report.Instant{Seconds: t.Unix(), Nanos: t.Nanosecond()}
}

func (s *Store) describe(v *namespace.View, ino *namespace.Inode) report.Node {
	n := report.Node{
		ID: uint64(ino.ID), Type: uint8(ino.Type), Mode: ino.Mode, UID: ino.UID, GID: ino.GID, Links: ino.Links,
		Atime: instant(ino.Atime), Mtime: instant(ino.Mtime), Change: ino.Change(), Device: ino.Device, Target: []byte(ino.Target),
	}
	for _, name := range v.Xattrs(ino.ID) {
		value, _ := v.Xattr(ino.ID, name) // it was listed in this view
		n.Xattrs = append(n.Xattrs, report.Xattr{Name: []byte(name), Value: value})
	}
	if ino.Type != namespace.Regular {
		return n
	}
	n.Size, n.Checksum, n.Open, n.Copies = ino.Size, ino.Checksum, ino.Intent != nil, s.places(&ino.Contents)
	n.Lost = len(n.Copies) == 0 && (ino.Size > 0 || len(ino.Copies) > 0)
	for version := range ino.Versions() {
		if version != &ino.Contents {
			n.Older = append(n.Older, s.places(version)...)
		}
	}
	return n
}

// places lists a version's good copies: first those that can be reached, by tier.
func (s *Store) places(version *namespace.Contents) (places []report.Place) {
	copies := slices.DeleteFunc(slices.Clone(version.Copies), func(c namespace.Copy) bool { return c.Damaged })
	rank := func(c namespace.Copy) int {
		m, err := s.reach(c)
		if err != nil {
			return tiers.S3.Rank() + 1
		}
		return m.Spec.Tier.Rank()
	}
	slices.SortStableFunc(copies, func(a, b namespace.Copy) int { return cmp.Compare(rank(a), rank(b)) })
	for _, c := range copies {
		p := report.Place{ID: c.Object, Volume: fmt.Sprint("number ", c.Volume), Object: report.Path(stored.Object(c).Path()), Offset: c.Offset, Length: version.Size}
		if m := s.Volumes.Get(uint32(c.Volume)); m != nil {
			p.Volume = m.Spec.Name
		}
		places = append(places, p)
	}
	return places
}

func (s *Store) reach(c namespace.Copy) (*tiers.Member, error) {
	m := s.Volumes.Get(uint32(c.Volume))
	if m == nil {
		return nil, errors.New("the volume is not configured")
	}
	switch h := m.Health(); {
	case h.Lost:
		return nil, errors.New("the volume is lost")
	case !h.Up:
		return nil, cmp.Or(h.Err, tiers.ErrUnreachable)
	}
	return m, nil
}

func stat(ctx context.Context, v tiers.Volume, c namespace.Copy) (tiers.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, volumeTimeout)
	defer cancel()
	return v.Stat(ctx, stored.Object(c))
}

// catchUp asks the volume about an open file, whose writes the mds does not see. One that cannot be asked
// counts as having no copy, since its size is not known.
func (s *Store) catchUp(ctx context.Context, n *report.Node, ino *namespace.Inode) {
	var info tiers.Info
	m, err := s.reach(ino.Copies[0])
	if err == nil {
		info, err = stat(ctx, m.Volume, ino.Copies[0])
	}
	if err != nil || n.Lost {
		n.Lost = true
		return
	}
	n.Size, n.Copies[0].Length = info.Size, info.Size
	if info.Mtime.Unix() != tiers.Sentinel && info.Mtime.UnixNano() != ino.Intent.Seen {
		n.Mtime = instant(info.Mtime)
	}
}

// Read implements Source.
func (s *Store) Read(ctx context.Context, w io.Writer, f report.Node, copyID uint64) error {
	var c *namespace.Copy
	var open bool
	err := s.view(f.ID, func(_ *namespace.View, ino *namespace.Inode) error {
		if c, open = ino.Copy(copyID), ino.Intent != nil; c == nil {
			return errors.New("the copy has been dropped")
		}
		return nil
	})
	if err != nil {
		return err
	}
	m, err := s.reach(*c)
	switch {
	case err != nil:
		return err
	case f.Checksum != 0:
	case open:
		return readStart(ctx, w, m.Volume, stored.Object(*c), f.Size)
	case !s.Taken.IsZero():
		if err := s.unwritten(ctx, m.Volume, *c); err != nil {
			return err
		}
	}
	err = tiers.Fetch(ctx, w, m.Volume, stored.Object(*c), f.Size, tiers.Checksum(f.Checksum))
	if c.Adopted() && errors.Is(err, tiers.ErrUnreachable) {
		awaitChange(ctx, m, *c)
	}
	return err
}

// awaitChange gives the mds time to take up a file that has changed in its source, so that the caller's next
// look finds the new version. Until then each Stat waits a little, and says that the source is unreachable.
func awaitChange(ctx context.Context, m *tiers.Member, c namespace.Copy) {
	ctx, cancel := context.WithTimeout(ctx, volumeTimeout)
	defer cancel()
	for range volumeTimeout / time.Second {
		if _, err := stat(ctx, m.Volume, c); !errors.Is(err, tiers.ErrUnreachable) || !m.Health().Up {
			return
		}
	}
}

// unwritten judges a copy that has no checksum by its mtime, as a restore does.
func (s *Store) unwritten(ctx context.Context, v tiers.Volume, c namespace.Copy) error {
	if _, writable := v.(tiers.Writable); !writable || c.Packed() {
		return nil
	}
	info, err := stat(ctx, v, c)
	if err == nil && info.Mtime.After(s.Taken) {
		return errors.New("it has been written since the backup")
	}
	return err
}

// readStart writes the first bytes of an object that may be growing.
func readStart(ctx context.Context, w io.Writer, v tiers.Volume, obj tiers.Object, size int64) error {
	buf := xdr.GetBuffer(int(min(size, chunkSize)))
	defer xdr.PutBuffer(buf)
	for at := int64(0); at < size; at += chunkSize {
		chunk := buf[:min(size-at, chunkSize)]
		ctx, cancel := context.WithTimeout(ctx, volumeTimeout)
		n, err := tiers.ReadAt(ctx, v, obj, chunk, at)
		if cancel(); err == nil && n < len(chunk) {
			err = errors.New("it was cut short while it was read")
		}
		if err == nil {
			_, err = w.Write(chunk)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
