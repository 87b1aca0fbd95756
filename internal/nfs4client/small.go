package nfs4client

import (
	"context"
	"errors"
	"path"
	"strconv"
	"strings"

	"github.com/terracefs/terrace/internal/nfs4"
)

// SmallFile is the most that is read or written along with its open and its close.
const SmallFile = 128 << 10

// ErrNotSmall says that a file must be opened to be read or written.
var ErrNotSmall = errors.New("the file does not fit in one call")

// brief is an open that the same compound closes.
type brief struct {
	opened *Opened
	handle *Handle
}

func (c *Compound) openBriefly(args OpenArgs) brief {
	args.Want = nfs4.WantNone
	return brief{c.Open(args), c.GetFH()}
}

// borrowOwner returns an owner with no opens. A compound that is sent again under the same owner
// takes up, and closes, the open that an earlier try left.
func (c *Client) borrowOwner() *string {
	if owner, ok := c.spareOwners.Get().(*string); ok {
		return owner
	}
	return new(strconv.FormatUint(c.owners.Add(1), 10))
}

// abort closes an open whose compound stopped short of that.
func (c *Client) abort(ctx context.Context, b brief, why error) {
	if *b.handle != "" && !errors.Is(why, context.DeadlineExceeded) {
		_ = c.Do(ctx, At(*b.handle).Close(b.opened.StateID)) // at worst it lasts as long as the client
	}
}

// WriteSmall makes or overwrites a file, durably, in one round trip.
func (c *Client) WriteSmall(ctx context.Context, name string, p []byte, mode uint32) error {
	if len(p) > min(SmallFile, c.ioSize) {
		return ErrNotSmall
	}
	owner := c.borrowOwner()
	defer c.spareOwners.Put(owner)
	dir, base := path.Split(name)
	compound := c.At(dir)
	open := compound.openBriefly(OpenArgs{
		Owner: *owner, Name: base, Access: nfs4.ShareWrite, Create: true, Attrs: NewAttrs{Mode: &mode, Size: new(int64(0))},
	})
	written := &Written{Stable: nfs4.FileSync}
	if len(p) > 0 {
		written = compound.Write(nfs4.CurrentStateID, 0, nfs4.FileSync, p)
	}
	if err := c.change(ctx, compound.Close(nfs4.CurrentStateID)); err != nil {
		c.abort(ctx, open, err)
		return err
	}
	if written.Count < uint64(len(p)) || written.Stable != nfs4.FileSync {
		return ErrNotSmall
	}
	return nil
}

// Small is the outcome of reading one small file.
type Small struct {
	Bytes []byte
	Err   error
}

// opsPerFile are RESTOREFH or SAVEFH, OPEN, GETFH, READ and CLOSE.
const opsPerFile = 5

// BatchSize returns how many files of one folder ReadSmall takes in a round trip, at best.
func (c *Client) BatchSize() int {
	const usualPath = 4
	return max((int(c.Session().Fore.MaxOps)-usualPath)/opsPerFile, 1)
}

// ReadSmall opens, reads and closes files, in as few round trips as the session's limits allow.
// It puts the outcome for names[i] in out[i].
func (c *Client) ReadSmall(ctx context.Context, names []string, out []Small) {
	owner := c.borrowOwner()
	defer c.spareOwners.Put(owner)
	for len(names) > 0 {
		n := c.readBatch(ctx, *owner, names[:c.fitting(names)], out)
		names, out = names[n:], out[n:]
	}
}

// fitting returns how many of the files go in one compound: at least one.
func (c *Client) fitting(names []string) int {
	room, last := int(c.Session().Fore.MaxOps)-1, ""
	for i, name := range names {
		dir, _ := path.Split(name)
		if room -= opsPerFile; i == 0 || dir != last {
			room -= 1 + strings.Count(dir, "/")
		}
		if last = dir; room < 0 {
			return max(i, 1)
		}
	}
	return len(names)
}

// readBatch returns how many files it has an outcome for. A compound stops at its first failure.
func (c *Client) readBatch(ctx context.Context, owner string, names []string, out []Small) (done int) {
	const framing = 1 << 10 // of each file's results, generously
	count := min(SmallFile, c.ioSize, max(int(c.Session().Fore.MaxReply)/len(names)-framing, 1))
	compound, last := &Compound{ops: make([]operation, 0, (opsPerFile+3)*len(names))}, ""
	opens, reads, closed := make([]brief, len(names)), make([]*Data, len(names)), 0
	for i, name := range names {
		dir, base := path.Split(name)
		if i > 0 && dir == last {
			compound.RestoreFH()
		} else if compound.PutFH(c.root).Lookup(split(dir)...); len(names) > 1 {
			compound.SaveFH()
		}
		last = dir
		opens[i] = compound.openBriefly(OpenArgs{Owner: owner, Name: base, Access: nfs4.ShareRead})
		reads[i] = compound.Read(nfs4.CurrentStateID, 0, uint32(count))
		compound.Close(nfs4.CurrentStateID).then(func() { closed = i + 1 })
	}
	err := c.retry(ctx, func() error {
		closed = 0
		return c.try(ctx, compound)
	})
	for i, data := range reads[:closed] {
		if out[i] = (Small{Bytes: data.Bytes}); !data.EOF {
			out[i] = Small{Err: ErrNotSmall}
		}
	}
	if err == nil || closed == len(names) {
		return closed
	}
	c.abort(ctx, opens[closed], err)
	out[closed] = Small{Err: err}
	return closed + 1
}
