package nfs4client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
)

const (
	// maxIO bounds one READ or WRITE.
	maxIO = 1 << 20
	// Window is how many READs or WRITEs one stream keeps in flight.
	Window = 8
)

// File is an open file.
type File struct {
	// Opened holds its attributes when it was opened.
	Opened Attrs

	*node
	owner   string
	access  nfs4.Share
	stable  bool
	stateID atomic.Pointer[nfs4.StateID]
	// noLayout is set once asking for a layout has proved to be in vain.
	noLayout     atomic.Bool
	local        atomic.Bool
	probe        sync.Once // sets local before the first read
	wroteLocally atomic.Bool
	// atLeast is a size that the file has, unless it has been truncated through another open.
	atLeast atomic.Int64
}

// Open opens a file. Of package os's flags it heeds the access mode, O_CREATE, O_EXCL, O_TRUNC and O_SYNC.
func (c *Client) Open(ctx context.Context, name string, flags int, mode uint32) (*File, error) {
	dir, base := path.Split(name)
	args := c.openArgs(base, flags, mode)
	open := c.At(dir)
	opened, handle, attrs := open.Open(args), open.GetFH(), open.GetAttr()
	layout := new(Layout)
	if c.opts.DataServer != nil {
		layout = open.LayoutGet(nfs4.CurrentStateID, modeFor(args.Access))
	}
	open.CacheThis = true
	returns := c.returns.Load()
	var refusal error
	err := c.retry(ctx, func() error {
		if refusal = c.try(ctx, open); !failedAt(refusal, nfs4.OpLayoutGet) {
			return refusal
		}
		return nil // the first I/O asks again
	})
	if *handle == "" {
		return nil, err
	}
	if err == nil {
		err = c.awaitSize(ctx, attrs)
	}
	f := &File{Opened: *attrs, node: c.acquire(*handle), owner: args.Owner, access: args.Access, stable: flags&os.O_SYNC != 0}
	f.share.Store(new(c.Share(name)))
	f.stateID.Store(&opened.StateID)
	f.atLeast.Store(attrs.Size)
	// Borrowing a descriptor costs more than having the mds read a small file from its own disk.
	notWorthIt := args.Access == nfs4.ShareRead && attrs.Size <= SmallFile && len(layout.Mirrors) > 0 && layout.Mirrors[0].Handle == ""
	f.noLayout.Store(c.opts.DataServer == nil || neverALayout(refusal) || notWorthIt)
	c.locked(func() {
		c.files[f] = true
		f.countOpen(f, 1)
	})
	f.adopt(opened, attrs, layout, returns)
	if err == nil && args.How == nfs4.CreateExclusive41 && holdsVerifier(opened.Set) {
		err = f.SetAttr(ctx, NewAttrs{Atime: new(time.Time), Mtime: new(time.Time)})
	}
	if err == nil && flags&os.O_TRUNC != 0 && !args.Create {
		err = f.Truncate(ctx, 0)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close(ctx))
	}
	return f, nil
}

func (c *Client) openArgs(name string, flags int, mode uint32) OpenArgs {
	a := OpenArgs{Owner: strconv.FormatUint(c.owners.Add(1), 10), Name: name, Access: nfs4.ShareRead}
	switch {
	case flags&os.O_RDWR != 0:
		a.Access = nfs4.ShareBoth
	case flags&os.O_WRONLY != 0:
		a.Access = nfs4.ShareWrite
	}
	if c.opts.NoDelegations {
		a.Want = nfs4.WantNone
	}
	a.Create, a.Attrs.Mode = flags&os.O_CREATE != 0, &mode
	if a.Create && flags&os.O_EXCL != 0 {
		a.How, a.Verifier = nfs4.CreateExclusive41, rand.Uint64()
	} else if flags&os.O_TRUNC != 0 {
		a.Attrs.Size = new(int64(0))
	}
	return a
}

// holdsVerifier reports whether an exclusive create has left its verifier in the file's times.
func holdsVerifier(set nfs4.Bitmap) bool {
	return !set.And(nfs4.NewBitmap(nfs4.AttrTimeAccess, nfs4.AttrTimeModify, nfs4.AttrTimeAccessSet, nfs4.AttrTimeModifySet)).Empty()
}

func modeFor(access nfs4.Share) nfs4.IOMode {
	if access&nfs4.ShareWrite != 0 {
		return nfs4.IOReadWrite
	}
	return nfs4.IORead
}

// Handle returns the file's handle.
func (f *File) Handle() Handle { return f.handle }

// IOSize returns the most that one READ or WRITE carries.
func (f *File) IOSize() int { return f.client.ioSize }

// StateID returns the stateid of the open.
func (f *File) StateID() nfs4.StateID { return *f.stateID.Load() }

// claim opens the file again by its handle.
func (f *File) claim(claim uint32, send func(*Compound) error) error {
	open := At(f.handle)
	open.CacheThis = true
	opened := open.Open(OpenArgs{Owner: f.owner, Access: f.access, Claim: claim, Want: nfs4.WantNone})
	err := send(open)
	if err == nil {
		f.stateID.Store(&opened.StateID)
	}
	return err
}

// try sends one operation under the open. If the server has lost that, it opens the file again and
// returns errAgain.
func (f *File) try(ctx context.Context, build func(*Compound, nfs4.StateID)) error {
	compound := At(f.handle)
	build(compound, f.StateID())
	err := f.client.try(ctx, compound)
	if !isAny(err, nfs4.ErrBadStateID, nfs4.ErrOldStateID, nfs4.ErrExpired) {
		return err
	}
	return cmp.Or(f.claim(nfs4.ClaimFH, func(open *Compound) error { return f.client.try(ctx, open) }), errAgain)
}

// Do runs the operations that build appends at the file, after this client's own writes.
func (f *File) Do(ctx context.Context, build func(c *Compound, open nfs4.StateID)) error {
	if err := f.Sync(ctx); err != nil {
		return err
	}
	return f.client.retry(ctx, func() error { return f.try(ctx, build) })
}

// Stat describes the file, with this client's own writes.
func (f *File) Stat(ctx context.Context) (Attrs, error) { return f.client.stat(ctx, At(f.handle)) }

// SetAttr changes the file's attributes.
func (f *File) SetAttr(ctx context.Context, attrs NewAttrs) error {
	err := f.Do(ctx, func(c *Compound, open nfs4.StateID) {
		c.CacheThis = true
		c.SetAttr(open, attrs)
	})
	if err == nil {
		if f.attrsSet(attrs); attrs.Size != nil {
			f.atLeast.Store(*attrs.Size)
		}
	}
	return err
}

// Truncate sets the file's size.
func (f *File) Truncate(ctx context.Context, size int64) error {
	return f.SetAttr(ctx, NewAttrs{Size: &size})
}

// ReadAt fills p. It returns fewer bytes, and no error, only at the end of the file.
func (f *File) ReadAt(ctx context.Context, p []byte, offset int64) (n int, err error) {
	if err := f.Datasync(ctx); err != nil {
		return 0, err
	}
	size := f.client.ioSize
	if len(p) <= size || f.ReadsLocally() { // the kernel reads ahead by itself
		return f.readPart(ctx, p, offset)
	}
	var mu sync.Mutex // guards next, n and err
	var readers sync.WaitGroup
	next, n := 0, len(p)
	for range min(Window, (len(p)+size-1)/size) {
		readers.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for next < n {
				start, part := next, p[next:min(next+size, len(p))]
				next += size
				mu.Unlock()
				got, failure := f.readPart(ctx, part, offset+int64(start))
				if mu.Lock(); got < len(part) && start+got < n {
					n, err = start+got, failure
				}
			}
		})
	}
	readers.Wait()
	return n, err
}

func (f *File) readPart(ctx context.Context, p []byte, offset int64) (n int, err error) {
	for eof := false; n < len(p) && !eof && err == nil; {
		err = f.client.retry(ctx, func() (err error) {
			var got int
			if got, eof, err = f.readSome(ctx, p[n:], offset+int64(n)); err == nil {
				n += got
			}
			return err
		})
	}
	return n, err
}

func (f *File) readSome(ctx context.Context, p []byte, offset int64) (n int, eof bool, err error) {
	n, err = f.readDirect(ctx, p, offset)
	// A copy that ends early may be damaged, or the file cut short. Only the mds can tell.
	if early := err == nil && n < len(p) && offset+int64(n) < f.atLeast.Load(); !early && !errors.Is(err, errNoLayout) {
		return n, n < len(p), err
	}
	var data *Data
	p = p[:min(len(p), f.client.ioSize)]
	err = f.try(ctx, func(c *Compound, open nfs4.StateID) {
		data = c.read(open, uint64(offset), uint32(len(p)), func(got []byte) []byte { return p[:copy(p, got)] })
	})
	if err == nil && len(data.Bytes) == 0 && !data.EOF {
		err = io.ErrNoProgress
	}
	return len(data.Bytes), data.EOF, err
}

// ReadAll reads from the start of the file to its end.
func (f *File) ReadAll(ctx context.Context) (all []byte, err error) {
	for step := int(min(f.Opened.Size, 1<<30)) + 1; ; step *= 2 {
		all = slices.Grow(all, step)
		n, err := f.ReadAt(ctx, all[len(all):len(all)+step], int64(len(all)))
		if all = all[:len(all)+n]; err != nil || n < step {
			return all, err
		}
	}
}

// Close makes the file's writes durable, and ends the open even if that fails.
func (f *File) Close(ctx context.Context) error {
	c := f.client
	err := f.Sync(ctx)
	var open, last bool
	c.locked(func() {
		if open = c.files[f]; open {
			delete(c.files, f)
			f.countOpen(f, -1)
		}
		last = f.opens == 0
	})
	if !open {
		return os.ErrClosed
	}
	defer c.release(f.node)
	f.closing(ctx, f, last)
	return errors.Join(err, f.end(ctx))
}

// end sends CLOSE. An open that the server has lost is closed already, unless it was reclaimed meanwhile.
func (f *File) end(ctx context.Context) error {
	for {
		sid := f.StateID()
		err := f.client.change(ctx, At(f.handle).Close(sid))
		if !isAny(err, nfs4.ErrBadStateID, nfs4.ErrExpired) {
			return err
		}
		if f.StateID() == sid {
			return nil
		}
	}
}
