package nfs4client

import (
	"context"
	"errors"
	"path"

	"github.com/terracefs/terrace/internal/nfs4"
)

// ErrOutcomeUnknown ends a call whose reply was lost in a restart, if others have since changed
// the names by which its outcome could be told.
var ErrOutcomeUnknown = errors.New("the server restarted during the call, and whether that took effect cannot be told")

// once runs a change to names. A session repeats nothing, but a restart ends it: then, if the
// compound may have run, happened says whether it did.
func (c *Client) once(ctx context.Context, compound *Compound, happened func() (bool, error)) error {
	compound.CacheThis = true
	return c.retry(ctx, func() error {
		if compound.inDoubt {
			if done, err := happened(); done || err != nil {
				return err
			}
			compound.inDoubt = false
		}
		err := c.try(ctx, compound)
		compound.inDoubt = compound.inDoubt && errors.Is(err, errAgain)
		return err
	})
}

// identify returns the handle and type of what has a name. The handle is empty if nothing has.
func (c *Client) identify(ctx context.Context, name string) (*Attrs, error) {
	at := c.At(name)
	attrs := at.GetAttr(nfs4.AttrType, nfs4.AttrFileHandle)
	if err := c.Do(ctx, at); !errors.Is(err, nfs4.ErrNoEnt) {
		return attrs, err
	}
	return attrs, nil
}

// existing is identify for a name that must be there.
func (c *Client) existing(ctx context.Context, name string) (Handle, error) {
	found, err := c.identify(ctx, name)
	if err == nil && found.Handle == "" {
		err = nfs4.ErrNoEnt
	}
	return found.Handle, err
}

// add runs a compound that makes a name. It looks first, so that what is there after a restart is
// known to be new.
func (c *Client) add(ctx context.Context, name string, compound *Compound, ours func(*Attrs) bool) error {
	switch before, err := c.identify(ctx, name); {
	case err != nil:
		return err
	case before.Handle != "":
		return nfs4.ErrExist
	}
	return c.once(ctx, compound, func() (bool, error) {
		now, err := c.identify(ctx, name)
		return err == nil && ours(now), err
	})
}

// Mkdir makes a folder.
func (c *Client) Mkdir(ctx context.Context, name string, mode uint32) error {
	dir, base := path.Split(name)
	create := c.At(dir)
	create.Create(CreateArgs{Type: Dir, Name: base, Attrs: NewAttrs{Mode: &mode}})
	return c.add(ctx, name, create, func(a *Attrs) bool { return a.Type == Dir })
}

// Symlink makes a symlink.
func (c *Client) Symlink(ctx context.Context, target, name string) error {
	dir, base := path.Split(name)
	create := c.At(dir)
	create.Create(CreateArgs{Type: Symlink, Name: base, Target: target, Attrs: NewAttrs{Mode: new(uint32(0o777))}})
	return c.add(ctx, name, create, func(a *Attrs) bool {
		if a.Type != Symlink {
			return false
		}
		now, err := c.ReadLink(ctx, name)
		return err == nil && now == target
	})
}

// ReadLink returns a symlink's target.
func (c *Client) ReadLink(ctx context.Context, name string) (string, error) {
	read := c.At(name)
	target := read.ReadLink()
	err := c.Do(ctx, read)
	return *target, err
}

// Link gives a file another name.
func (c *Client) Link(ctx context.Context, existing, name string) error {
	file, err := c.existing(ctx, existing)
	if err != nil {
		return err
	}
	dir, base := path.Split(name)
	link := At(file).SaveFH().PutFH(c.root).Lookup(split(dir)...)
	link.Link(base)
	return c.add(ctx, name, link, func(a *Attrs) bool { return a.Handle == file })
}

// Remove deletes a name, or an empty folder. A file that is open lasts until it is closed.
func (c *Client) Remove(ctx context.Context, name string) error {
	file, err := c.existing(ctx, name)
	if err != nil {
		return err
	}
	dir, base := path.Split(name)
	remove := c.At(dir)
	remove.Remove(base)
	return c.once(ctx, remove, func() (bool, error) {
		now, err := c.identify(ctx, name)
		return now.Handle != file, err
	})
}

// Rename moves a name, replacing what has the new one.
func (c *Client) Rename(ctx context.Context, from, to string) error {
	file, err := c.existing(ctx, from)
	if err != nil {
		return err
	}
	fromDir, fromBase := path.Split(from)
	toDir, toBase := path.Split(to)
	rename := c.At(fromDir).SaveFH().PutFH(c.root).Lookup(split(toDir)...)
	rename.Rename(fromBase, toBase)
	return c.once(ctx, rename, func() (bool, error) {
		if now, err := c.identify(ctx, from); err != nil || now.Handle == file {
			return false, err
		}
		now, err := c.identify(ctx, to)
		if err == nil && now.Handle != file {
			err = ErrOutcomeUnknown
		}
		return true, err
	})
}
