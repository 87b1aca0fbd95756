// Package client reads and writes a Terrace share from a Go program, with no mount and no root.
//
// It speaks NFSv4.2 or 4.1, so other servers work too. A Client is an [fs.FS], and names are as in
// that package: slash-separated and relative to the share, which is ".". They need not be UTF-8.
// Symlinks are followed within the share; one that is absolute or leads out of it gives EXDEV.
//
// No name or attribute is cached, so each call acts on what has that name now. Calls outlast a lost
// connection and a restart of the server, for up to [Options.Timeout]. A [File] sends its writes in the
// background: check the error of its Sync or Close.
//
// An error is an [*fs.PathError] around the [syscall.Errno] that a mount would give; test for one with
// [errors.Is]. A malformed name, such as "/a" or "a/../b", gives [fs.ErrInvalid], and a Client or File
// that has been closed gives [fs.ErrClosed].
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
)

const (
	defaultPort        = "2049"
	defaultConnections = 4
	maxConnections     = 16
	defaultTimeout     = 3 * time.Minute
	dialTimeout        = 10 * time.Second
	slots              = 128
)

// Options adjust a Client. The zero value suits most programs.
type Options struct {
	// Connections is how many TCP connections share the calls to each server: 4 by default, 16 at most.
	Connections int
	// Timeout is how long a call waits for a server that is away or says to try later, before it
	// fails with ETIMEDOUT, having run or not. The default, three minutes, outlasts a restart and its grace period.
	Timeout time.Duration
	// ThroughServer sends every byte through the server: no layouts and no same-host bypass.
	ThroughServer bool
	// MinorVersion is 1 for NFSv4.1 or 2 for NFSv4.2. By default it is the highest that the server has.
	MinorVersion int
	// Host is the name by which the server knows this machine: by default its host name, which in a
	// container is not the machine's.
	Host string

	_ [0]func() // rules out == and unkeyed literals, so that options of any type can be added
}

// Client is a connection to one share, as the user who runs the program. It is safe for concurrent use.
type Client struct {
	mounts *mounts
	ctx    context.Context // never ends: closing the mounts is what ends calls
	umask  fs.FileMode
	packs  borrowedPacks

	mu    sync.Mutex
	files map[*File]struct{} // nil once the Client is closed
}

var (
	_ fs.StatFS     = (*Client)(nil)
	_ fs.ReadDirFS  = (*Client)(nil)
	_ fs.ReadFileFS = (*Client)(nil)
	_ fs.ReadLinkFS = (*Client)(nil)
)

// Dial connects to a share, or to a folder in one, such as "ai" or "/ai/runs". The address is a host
// with an optional port, 2049 by default. If that server refers the share to another, the Client goes
// there. The context bounds only the call to Dial.
//
// The Client keeps the umask that the process has now.
func Dial(ctx context.Context, address, share string, opts Options) (*Client, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(strings.Trim(address, "[]"), defaultPort)
	}
	fail := func(err error) (*Client, error) {
		return nil, &fs.PathError{Op: "dial", Path: address + ":/" + strings.TrimPrefix(share, "/"), Err: err}
	}
	if err := opts.check(); err != nil {
		return fail(err)
	}
	opts.Connections, opts.Timeout = cmp.Or(opts.Connections, defaultConnections), cmp.Or(opts.Timeout, defaultTimeout)
	mounts, err := dialMounts(ctx, address, share, opts)
	if err != nil {
		return fail(err)
	}
	c := &Client{mounts: mounts, ctx: context.Background(), umask: umask(), files: make(map[*File]struct{})}
	if !opts.ThroughServer {
		c.packs.allow()
	}
	return c, nil
}

func (o Options) check() error {
	switch {
	case o.Connections < 0 || o.Connections > maxConnections:
		return fmt.Errorf("%w: Connections must be from 0 to %d", syscall.EINVAL, maxConnections)
	case o.MinorVersion < 0 || o.MinorVersion > 2:
		return fmt.Errorf("%w: MinorVersion must be 0, 1 or 2", syscall.EINVAL)
	case len(o.Host) > 255 || strings.ContainsAny(o.Host, " /"):
		return fmt.Errorf("%w: Host is not a host's name", syscall.EINVAL)
	case o.Timeout < 0:
		return fmt.Errorf("%w: Timeout is negative", syscall.EINVAL)
	}
	return nil
}

func (o Options) forMount(share string) nfs4client.Options {
	host := o.Host
	if host == "" {
		host, _ = os.Hostname()
	}
	cred := rpc.Cred{Flavor: rpc.AuthSys, UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), Machine: host}
	groups, _ := os.Getgroups()
	for _, gid := range groups {
		cred.Groups = append(cred.Groups, uint32(gid))
	}
	return nfs4client.Options{
		Config: nfs4client.Config{
			Minor: uint32(o.MinorVersion), Cred: cred, Owner: bypass.OwnerPrefix + rand.Text() + " " + host,
			Fore: nfs4.ChannelAttrs{Slots: slots}, Connections: o.Connections,
		},
		Root: share, NoDelegations: true, MustBeUp: true, Patience: o.Timeout, ReportEvery: bypass.ReportEvery,
	}
}

// umask reads the process's, which the system call cannot do without changing it.
func umask() fs.FileMode {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nUmask:\t")
	octal, _, _ := strings.Cut(rest, "\n")
	if mask, err := strconv.ParseUint(octal, 8, 9); err == nil {
		return fs.FileMode(mask)
	}
	return 0o022
}

// Close closes the files that are still open, which makes their writes durable, and disconnects.
// It returns those files' errors, joined. A Client that is never closed delays the server's next start by one lease.
func (c *Client) Close() error {
	c.mu.Lock()
	files, closed := slices.Collect(maps.Keys(c.files)), c.files == nil
	c.files = nil
	c.mu.Unlock()
	if closed {
		return pathError("close", ".", fs.ErrClosed)
	}
	failures := make([]error, len(files))
	var closing sync.WaitGroup
	for i, f := range files {
		closing.Go(func() {
			if err := f.Close(); !errors.Is(err, fs.ErrClosed) {
				failures[i] = err
			}
		})
	}
	closing.Wait()
	c.mounts.close()
	c.packs.close()
	return errors.Join(failures...)
}
