package tiers

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/terracefs/terrace/internal/source"
)

var (
	errChanged     = errors.New("it has changed since it was adopted")
	errEmptySource = fmt.Errorf("%w: it is empty (a bare mount point, or the wrong place?)", ErrWrongVolume)
	errOtherRoot   = fmt.Errorf("%w: its root is not the one that was adopted", ErrWrongVolume)
	errMounted     = errors.New("another file system is mounted there")
	errAdopted     = errors.New("nothing is written to an adopted source")
)

// sourceKinds is kinds for storage that was adopted.
var sourceKinds = map[string]func(Spec, *url.URL, Marker) (Volume, error){
	"":    openFolderSource,
	"nfs": openExportSource,
	"s3":  openBucketSource,
}

// sourceDriver is what differs between the kinds of source. Its methods refuse a root that is not the adopted
// one. They report a file that is gone by fs.ErrNotExist, and one that has another stamp by errChanged.
type sourceDriver interface {
	// root returns the root's identity, and whether there is nothing in it.
	root(ctx context.Context) (identity string, empty bool, err error)
	lookup(ctx context.Context, path string) (source.Entry, error)
	stat(ctx context.Context, obj Object) (Info, error)
	// get yields only bytes after whose reading the file still had its stamp.
	get(ctx context.Context, obj Object, offset, length int64) (io.ReadCloser, error)
	// unlink deletes a name if it still has a stamp.
	unlink(ctx context.Context, path, stamp string) error
	close() error
}

// adopted is a source as a Volume. It is not Writable, and of all its methods only Delete changes anything.
type adopted struct {
	name     string
	at       sourceDriver
	takeOver atomic.Bool
	// emptied is set once a file has been missed in a source that had nothing at all.
	emptied atomic.Bool
	changes changes
	calls   *semaphore.Weighted // see await
}

func newAdopted(spec Spec, at sourceDriver) *adopted {
	const maxCalls = 256
	return &adopted{name: spec.Name, at: at, calls: semaphore.NewWeighted(maxCalls)}
}

func (a *adopted) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("volume %s: %w", a.name, err)
}

// Identify implements source.Source.
func (a *adopted) Identify(ctx context.Context) (string, error) {
	identity, empty, err := a.at.root(ctx)
	if err == nil && empty {
		err = errEmptySource
	}
	if err != nil {
		return "", a.wrap(err)
	}
	switch _, err := a.at.lookup(ctx, markerName); {
	case err == nil:
		return "", a.wrap(fmt.Errorf("%w: it holds %s, so it is one of Terrace's own", ErrWrongVolume, markerName))
	case !errors.Is(err, fs.ErrNotExist):
		return "", a.wrap(err)
	}
	return identity, nil
}

// Probe gives no Space: how full a source is, is no reason to move anything. One that is taken over ends up
// empty, so that is wrong only once a file has been missed.
func (a *adopted) Probe(ctx context.Context) (Space, error) {
	_, empty, err := a.at.root(ctx)
	switch {
	case err != nil:
	case !empty:
		a.emptied.Store(false)
	case !a.takeOver.Load() || a.emptied.Load():
		err = errEmptySource
	}
	return Space{}, a.wrap(err)
}

func (a *adopted) Claim(ctx context.Context) (Space, error) { return a.Probe(ctx) }
func (a *adopted) setTakeOver(on bool)                      { a.takeOver.Store(on) }
func (a *adopted) Close() error                             { return a.at.close() }

func (a *adopted) Put(context.Context, uint64, io.Reader, int64) error { return a.wrap(errAdopted) }

// Remove and List find nothing: a source has no object of Terrace's.
func (a *adopted) Remove(context.Context, uint64) error { return nil }

func (a *adopted) List(context.Context) iter.Seq2[uint64, error] {
	return func(func(uint64, error) bool) {}
}

// Lookup implements source.Source.
func (a *adopted) Lookup(ctx context.Context, path string) (source.Entry, error) {
	entry, err := a.at.lookup(ctx, path)
	return entry, a.absent(ctx, err)
}

// absent believes that something is missing only if the source is there.
func (a *adopted) absent(ctx context.Context, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := a.Probe(ctx); err != nil {
			return err
		}
	}
	return a.wrap(err)
}

// listed is absent for a listing.
func (a *adopted) listed(ctx context.Context, whole bool, page source.Page, err error) (source.Page, error) {
	if err != nil {
		return source.Page{}, a.absent(ctx, err)
	}
	if whole && !slices.ContainsFunc(page.Entries, func(e source.Entry) bool { return source.IsContent(e.Path) }) {
		_, err = a.Probe(ctx)
	}
	(&nested{at: a.at}).screen(ctx, page.Entries)
	return page, err
}

// explain turns the failure to read a copy into one of the package's errors. A file that has changed or gone
// is both ErrNotFound and ErrCorrupt: the version on record is no longer there.
func (a *adopted) explain(ctx context.Context, obj Object, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%q: %w", obj.Origin.Path, err)
	if !errors.Is(err, errChanged) && !errors.Is(err, fs.ErrNotExist) {
		return a.wrap(err)
	}
	switch _, empty, failure := a.at.root(ctx); {
	case failure != nil:
		return a.wrap(failure)
	case empty:
		a.emptied.Store(true)
		return a.wrap(errEmptySource)
	case !a.changes.report(ctx, obj):
		return a.wrap(fmt.Errorf("%w: %s, and is being looked at", ErrUnreachable, err.Error()))
	}
	return a.wrap(goneVersion{err})
}

type goneVersion struct{ error }

func (goneVersion) Unwrap() []error { return []error{ErrNotFound, ErrCorrupt} }

func (a *adopted) Stat(ctx context.Context, obj Object) (Info, error) {
	if obj.Origin.Stamp == "" {
		return Info{}, a.wrap(errNoOrigin)
	}
	info, err := a.at.stat(ctx, obj)
	return info, a.explain(ctx, obj, err)
}

// errNoOrigin is not ErrNotFound, so that a caller who has lost the Origin condemns no copy.
var errNoOrigin = errors.New("a file in a source cannot be found by a number")

func (a *adopted) ReadAt(ctx context.Context, obj Object, p []byte, offset int64) (int, error) {
	return readAtByGet(ctx, a, obj, p, offset)
}

func (a *adopted) Get(ctx context.Context, obj Object, offset, length int64) (io.ReadCloser, error) {
	if obj.Origin.Stamp == "" {
		return nil, a.wrap(errNoOrigin)
	}
	if err := checkRange(offset, length); err != nil {
		return nil, a.wrap(err)
	}
	body, err := a.at.get(ctx, obj, offset, length)
	if err != nil {
		return nil, a.explain(ctx, obj, err)
	}
	return &stream{ctx: ctx, Reader: body, Closer: body, wrap: func(err error) error { return a.explain(ctx, obj, err) }}, nil
}

const ctimeSize = 8

// treeStamp is stored, so another recipe would make every adopted file look changed. It ends with the ctime, which
// the removal of a hard link changes.
func treeStamp(e *source.Entry) string {
	stamp := binary.AppendUvarint(make([]byte, 0, 40), uint64(e.Size))
	stamp = binary.AppendUvarint(stamp, e.FileID)
	stamp = binary.BigEndian.AppendUint64(stamp, uint64(e.Mtime.UnixNano()))
	return string(binary.BigEndian.AppendUint64(stamp, uint64(e.Ctime.UnixNano())))
}

// checkStamp describes a copy by what is in its place.
func checkStamp(obj Object, found source.Entry) (Info, error) {
	if found.Type != source.Regular || found.Stamp != obj.Origin.Stamp {
		return Info{}, errChanged
	}
	return Info{Object: obj, Size: found.Size, Mtime: found.Mtime}, nil
}

func childPath(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// await returns when ctx ends, even if fn cannot. Only so many calls can be left hanging, since each
// holds a thread.
func await[T any](ctx context.Context, a *adopted, fn func() (T, error)) (T, error) {
	var none, result T
	done := make(chan error, 1)
	if a.calls.Acquire(ctx, 1) == nil {
		go func() {
			defer a.calls.Release(1)
			var err error
			result, err = fn()
			done <- err
		}()
	}
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, fmt.Errorf("%w: %w", ErrUnreachable, context.Cause(ctx))
	}
}
