package nfs4client

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"github.com/terracefs/terrace/internal/nfs4"
)

const pageSize = 32 << 10

func split(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
}

// At starts a compound at a path. Symlinks are not followed.
func (c *Client) At(name string) *Compound { return At(c.root).Lookup(split(name)...) }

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
	return *attrs, err
}

// SetAttr changes a file's attributes, after this client's own writes.
func (c *Client) SetAttr(ctx context.Context, name string, attrs NewAttrs) error {
	now, err := c.Stat(ctx, name)
	if err != nil {
		return err
	}
	set := At(now.Handle)
	set.SetAttr(nfs4.AnonymousStateID, attrs)
	if err := c.change(ctx, set); err != nil {
		return err
	}
	n := c.acquire(now.Handle)
	defer c.release(n)
	n.attrsSet(attrs)
	return nil
}

// Truncate sets the size of a file that need not be open.
func (c *Client) Truncate(ctx context.Context, name string, size int64) error {
	return c.SetAttr(ctx, name, NewAttrs{Size: &size})
}

// Mkdir makes a folder.
func (c *Client) Mkdir(ctx context.Context, name string, mode uint32) error {
	dir, base := path.Split(name)
	create := c.At(dir)
	create.Create(CreateArgs{Type: Dir, Name: base, Attrs: NewAttrs{Mode: &mode}})
	return c.change(ctx, create)
}

// Remove deletes a name, or an empty folder. A file that is open lasts until it is closed.
func (c *Client) Remove(ctx context.Context, name string) error {
	dir, base := path.Split(name)
	remove := c.At(dir)
	remove.Remove(base)
	return c.change(ctx, remove)
}

// Rename moves a name, replacing what has the new one.
func (c *Client) Rename(ctx context.Context, from, to string) error {
	fromDir, fromBase := path.Split(from)
	toDir, toBase := path.Split(to)
	rename := c.At(fromDir).SaveFH().PutFH(c.root).Lookup(split(toDir)...)
	rename.Rename(fromBase, toBase)
	return c.change(ctx, rename)
}

// Link gives a file another name.
func (c *Client) Link(ctx context.Context, existing, name string) error {
	dir, base := path.Split(name)
	link := c.At(existing).SaveFH().PutFH(c.root).Lookup(split(dir)...)
	link.Link(base)
	return c.change(ctx, link)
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
