package client

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/terracefs/terrace/internal/nfs4client"
)

// ReadFile returns a file's bytes. Up to 128 KiB take one round trip, open and close included.
func (c *Client) ReadFile(name string) (data []byte, err error) {
	err = c.at("read", name, follow, func(mount *nfs4client.Client, name string) error {
		if name == "" {
			return syscall.EISDIR
		}
		var got [1]nfs4client.Small
		mount.ReadSmall(c.ctx, []string{name}, got[:])
		if data, err = got[0].Bytes, got[0].Err; errors.Is(err, nfs4client.ErrNotSmall) {
			data, err = mount.ReadFile(c.ctx, name)
		}
		return err
	})
	return data, err
}

// WriteFile makes a file with the given permissions, less the umask, or overwrites one. The bytes
// are durable when it returns. Up to 128 KiB take one round trip, open and close included.
func (c *Client) WriteFile(name string, data []byte, perm fs.FileMode) error {
	if len(data) <= nfs4client.SmallFile && name != "." {
		small := true
		err := c.at("write", name, follow, func(mount *nfs4client.Client, name string) error {
			err := mount.WriteSmall(c.ctx, name, data, unixMode(perm&^c.umask))
			small = !errors.Is(err, nfs4client.ErrNotSmall)
			return err
		})
		if small {
			return err
		}
	}
	f, err := c.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if closed := f.Close(); err == nil {
		err = closed
	}
	return err
}

// ReadDir lists a folder, sorted by name. The entries' Info comes with the listing.
func (c *Client) ReadDir(name string) ([]fs.DirEntry, error) {
	dir, err := c.openDir(name)
	if err != nil {
		return nil, err
	}
	entries, err := dir.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}
