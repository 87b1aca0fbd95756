package nfs4client

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/nfs4"
)

const pageSize = 32 << 10

func split(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
}

// At starts a compound at a path. Symlinks are not followed.
func (c *Client) At(name string) *Compound { return At(c.root).Lookup(split(name)...) }

// shorten replaces the start of a compound's paths by handles, until it has at most limit operations.
func (c *Client) shorten(ctx context.Context, compound *Compound, limit int) error {
	for i := 0; len(compound.ops) > limit && i < len(compound.ops); {
		end := i + 1
		for end < min(len(compound.ops), i+limit-1) && compound.ops[end].op == nfs4.OpLookup {
			end++
		}
		if compound.ops[i].op != nfs4.OpPutFH || end == i+1 {
			i++
			continue
		}
		walk := Compound{Cred: compound.Cred, ops: slices.Clone(compound.ops[i:end])}
		reached := walk.GetFH()
		if err := c.Do(ctx, &walk); err != nil {
			return err
		}
		compound.ops = slices.Replace(compound.ops, i, end, At(*reached).ops...)
	}
	return nil
}

// Stat describes a file, with this client's own writes.
func (c *Client) Stat(ctx context.Context, name string) (Attrs, error) {
	return c.stat(ctx, c.At(name))
}

func (c *Client) stat(ctx context.Context, at *Compound) (Attrs, error) {
	attrs := at.GetAttr()
	if err := c.Do(ctx, at); err != nil {
		return Attrs{}, err
	}
	synced, err := c.syncHandle(ctx, attrs.Handle)
	if synced && err == nil {
		err = c.Do(ctx, at)
	}
	if err == nil {
		err = c.awaitSize(ctx, attrs)
	}
	return *attrs, err
}

// awaitSize asks again if a reply had no size. While a file's volume is down, only a lone GETATTR waits for that.
func (c *Client) awaitSize(ctx context.Context, attrs *Attrs) error {
	if attrs.Type != Regular || attrs.Have.Has(nfs4.AttrSize) {
		return nil
	}
	ask := At(attrs.Handle)
	again := ask.GetAttr()
	if err := c.Do(ctx, ask); err != nil {
		return err
	}
	*attrs = *again
	return nil
}

// SetAttr changes a file's attributes, after this client's own writes.
func (c *Client) SetAttr(ctx context.Context, name string, attrs NewAttrs) error {
	now, err := c.Stat(ctx, name)
	if err != nil {
		return err
	}
	return c.SetAttrOf(ctx, now.Handle, attrs)
}

// SetAttrOf changes the attributes of a file that Stat has just described.
func (c *Client) SetAttrOf(ctx context.Context, h Handle, attrs NewAttrs) error {
	set := At(h)
	set.SetAttr(nfs4.AnonymousStateID, attrs)
	if err := c.change(ctx, set); err != nil {
		return err
	}
	n := c.acquire(h)
	defer c.release(n)
	n.attrsSet(attrs)
	return nil
}

// Truncate sets the size of a file that need not be open.
func (c *Client) Truncate(ctx context.Context, name string, size int64) error {
	return c.SetAttr(ctx, name, NewAttrs{Size: &size})
}

// ReadDir lists a folder. The server may leave out attributes that are not up to date.
func (c *Client) ReadDir(ctx context.Context, name string) (entries []Entry, err error) {
	for cookie := uint64(0); ; cookie = entries[len(entries)-1].Cookie {
		list := c.At(name)
		page := list.ReadDir(cookie, pageSize, StatAttrs...)
		if err := c.Do(ctx, list); err != nil {
			return nil, err
		}
		if entries = append(entries, page.Entries...); page.EOF {
			return entries, nil
		}
		if len(page.Entries) == 0 {
			return nil, io.ErrNoProgress
		}
	}
}

// Create makes or empties a file, and opens it for reading and writing.
func (c *Client) Create(ctx context.Context, name string) (*File, error) {
	return c.Open(ctx, name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o644)
}

// WriteFile makes or overwrites a file, durably.
func (c *Client) WriteFile(ctx context.Context, name string, p []byte) error {
	f, err := c.Create(ctx, name)
	if err != nil {
		return err
	}
	return errors.Join(f.WriteAt(ctx, p, 0), f.Close(ctx))
}

// ReadFile returns a file's bytes.
func (c *Client) ReadFile(ctx context.Context, name string) ([]byte, error) {
	f, err := c.Open(ctx, name, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	p, err := f.ReadAll(ctx)
	return p, errors.Join(err, f.Close(ctx))
}
