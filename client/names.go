package client

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
)

// Stat describes a file, following symlinks. Sys returns a *syscall.Stat_t with Ino, Uid, Gid,
// Size, and in Mode the permission bits.
func (c *Client) Stat(name string) (fs.FileInfo, error) { return c.stat("stat", name, follow) }

// Lstat describes a file or a symlink.
func (c *Client) Lstat(name string) (fs.FileInfo, error) { return c.stat("lstat", name, noFollow) }

func (c *Client) stat(op, name string, followLast bool) (fs.FileInfo, error) {
	found, _, err := c.find(op, name, followLast)
	return found, err
}

// find describes a file, and returns the mount that has it.
func (c *Client) find(op, name string, followLast bool) (_ fs.FileInfo, on *nfs4client.Client, _ error) {
	var attrs nfs4client.Attrs
	err := c.at(op, name, followLast, func(mount *nfs4client.Client, name string) (err error) {
		on = mount
		if attrs, err = mount.Stat(c.ctx, name); err == nil && followLast && attrs.Type == nfs4client.Symlink {
			return nfs4.ErrSymlink
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return info{name, &attrs}, on, nil
}

// ReadLink returns a symlink's target.
func (c *Client) ReadLink(name string) (target string, err error) {
	err = c.at("readlink", name, noFollow, func(mount *nfs4client.Client, name string) (err error) {
		target, err = mount.ReadLink(c.ctx, name)
		return err
	})
	return target, err
}

// Symlink makes name a symlink to target.
func (c *Client) Symlink(target, name string) error {
	return c.at("symlink", name, noFollow, func(mount *nfs4client.Client, name string) error {
		return mount.Symlink(c.ctx, target, name)
	})
}

// Mkdir makes a folder with the given permissions, less the umask.
func (c *Client) Mkdir(name string, perm fs.FileMode) error {
	return c.at("mkdir", name, noFollow, func(mount *nfs4client.Client, name string) error {
		return mount.Mkdir(c.ctx, name, unixMode(perm&^c.umask))
	})
}

// MkdirAll makes a folder and those above it, as far as they are missing.
func (c *Client) MkdirAll(name string, perm fs.FileMode) error {
	err := c.Mkdir(name, perm)
	if errors.Is(err, fs.ErrNotExist) && name != "." {
		if err = c.MkdirAll(path.Dir(name), perm); err == nil {
			err = c.Mkdir(name, perm)
		}
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if found, err := c.Stat(name); err != nil || found.IsDir() {
		return err
	}
	return pathError("mkdir", name, syscall.ENOTDIR)
}

// Remove deletes a file, a symlink or an empty folder.
func (c *Client) Remove(name string) error {
	return c.at("remove", name, noFollow, func(mount *nfs4client.Client, name string) error {
		if name == "" {
			return syscall.EBUSY
		}
		return mount.Remove(c.ctx, name)
	})
}

// Rename moves a file or a folder, replacing in one step what has the new name. Between shares it gives EXDEV.
func (c *Client) Rename(from, to string) error {
	if err := checkName(to); err != nil {
		return pathError("rename", to, err)
	}
	if from == "." || to == "." {
		return pathError("rename", from, syscall.EBUSY)
	}
	return c.at("rename", from, noFollow, func(mount *nfs4client.Client, from string) error {
		err := c.rename(mount, from, to)
		if !metSymlink(err) {
			return err
		}
		resolved, failure := c.resolve(to, noFollow)
		if failure != nil || resolved == to {
			return cmp.Or(failure, err)
		}
		return c.rename(mount, from, resolved)
	})
}

// rename does not take a referral of the new name for one of the old.
func (c *Client) rename(mount *nfs4client.Client, from, to string) error {
	err := mount.Rename(c.ctx, from, to)
	if errors.Is(err, nfs4.ErrMoved) && mount.Share(from) != mount.Share(to) {
		return syscall.EXDEV
	}
	return err
}

// Chmod sets a file's permissions and its setuid, setgid and sticky bits.
func (c *Client) Chmod(name string, mode fs.FileMode) error {
	return c.setAttr("chmod", name, nfs4client.NewAttrs{Mode: new(unixMode(mode))})
}

// Chtimes sets a file's times of access and modification. A zero time is left as it is.
// Bytes that an open File has yet to send will set the latter again.
func (c *Client) Chtimes(name string, atime, mtime time.Time) error {
	var attrs nfs4client.NewAttrs
	if !atime.IsZero() {
		attrs.Atime = &atime
	}
	if !mtime.IsZero() {
		attrs.Mtime = &mtime
	}
	return c.setAttr("chtimes", name, attrs)
}

func (c *Client) setAttr(op, name string, attrs nfs4client.NewAttrs) error {
	return c.at(op, name, follow, func(mount *nfs4client.Client, name string) error {
		now, err := mount.Stat(c.ctx, name)
		if err != nil {
			return err
		}
		if now.Type == nfs4client.Symlink {
			return nfs4.ErrSymlink
		}
		return mount.SetAttrOf(c.ctx, now.Handle, attrs)
	})
}
