package client

import (
	"errors"
	"io/fs"
	"os"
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
//
// As with os.WriteFile, a failure may leave the file empty or partly written. To replace a file in
// one step, write it under another name and use [Client.Rename].
func (c *Client) WriteFile(name string, data []byte, perm fs.FileMode) error {
	if len(data) <= nfs4client.SmallFile {
		small := true
		err := c.at("write", name, follow, func(mount *nfs4client.Client, name string) error {
			if name == "" {
				return syscall.EISDIR
			}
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
