package client

import (
	"errors"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
)

// maxLinks is how many symlinks Linux follows in one path.
const maxLinks = 40

// Whether a symlink at the end of a name is followed.
const follow, noFollow = true, false

// checkName is fs.ValidPath without the demand for UTF-8, which a file system does not make.
func checkName(name string) error {
	const maxPath, maxName = 4095, 255
	if len(name) > maxPath {
		return syscall.ENAMETOOLONG
	}
	for part := range strings.SplitSeq(name, "/") {
		if name != "." && !validEntry(part) {
			return fs.ErrInvalid
		}
		if len(part) > maxName {
			return syscall.ENAMETOOLONG
		}
	}
	return nil
}

// validEntry reports whether a name stays within its folder.
func validEntry(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

// onWire is a name as the mount takes it.
func onWire(name string) string {
	if name == "." {
		return ""
	}
	return name
}

func metSymlink(err error) bool {
	return errors.Is(err, nfs4.ErrSymlink) || errors.Is(err, nfs4.ErrNotDir)
}

// at calls do with a name, and if that meets a symlink, again with the name resolved. No handle is
// cached: each call carries its whole path, so it acts on what has that name now.
func (c *Client) at(op, name string, followLast bool, do func(*nfs4client.Client, string) error) error {
	err := checkName(name)
	if err == nil {
		err = c.mounts.on(onWire(name), do)
	}
	if metSymlink(err) {
		var resolved string
		if resolved, err = c.resolve(name, followLast); err == nil {
			err = c.mounts.on(resolved, do)
		}
	}
	return pathError(op, name, err)
}

// resolve returns a name with no symlinks in it, as the mount takes it. Its last part need not exist.
func (c *Client) resolve(name string, followLast bool) (done string, err error) {
	for rest, links := name, 0; rest != ""; {
		var part string
		switch part, rest, _ = strings.Cut(rest, "/"); {
		case part == "" || part == ".":
			continue
		case part == ".." && done == "":
			return "", syscall.EXDEV
		case part == "..":
			done = onWire(path.Dir(done))
			continue
		}
		next := path.Join(done, part)
		var attrs nfs4client.Attrs
		err := c.mounts.on(next, func(mount *nfs4client.Client, name string) (err error) {
			attrs, err = mount.Stat(c.ctx, name)
			return err
		})
		switch {
		case rest == "" && (!followLast || errors.Is(err, nfs4.ErrNoEnt)):
			return next, nil
		case err != nil:
			return "", err
		case attrs.Type == nfs4client.Symlink:
			if links++; links > maxLinks {
				return "", syscall.ELOOP
			}
			if rest, err = c.throughLink(next, rest); err != nil {
				return "", err
			}
		case rest != "" && attrs.Type != nfs4client.Dir:
			return "", syscall.ENOTDIR
		default:
			done = next
		}
	}
	return done, nil
}

// throughLink returns what is left to resolve from the folder of a symlink.
func (c *Client) throughLink(link, rest string) (string, error) {
	target, err := c.mounts.of(link).ReadLink(c.ctx, link)
	if err == nil && path.IsAbs(target) {
		err = syscall.EXDEV
	}
	return strings.TrimRight(target+"/"+rest, "/"), err
}
