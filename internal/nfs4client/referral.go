package nfs4client

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// Locations is the attribute fs_locations (RFC 8881, section 11.16).
type Locations struct {
	Root   []string // the file system's path on this server
	Places []Location
}

// Location is a file system's path on some other servers.
type Location struct{ Servers, Root []string }

func readLocations(r *xdr.Reader) *Locations {
	return &Locations{readList(r, readString), readList(r, func(r *xdr.Reader) Location {
		return Location{readList(r, readString), readList(r, readString)}
	})}
}

// Referral is the error that says which server has a share.
type Referral struct {
	Addr string // a host and a port
}

func (r *Referral) Error() string { return "the share is on the server at " + r.Addr }
func (r *Referral) Unwrap() error { return nfs4.ErrMoved }

// Share returns the first name in the server's path for a file, or nothing for the server's root.
func (c *Client) Share(name string) string {
	if root := strings.TrimLeft(c.opts.Root, "/"); root != "" {
		name = root
	}
	share, _, _ := strings.Cut(name, "/")
	return share
}

// Refer asks where the share of a file has gone. It returns a *Referral if another server has it
// under the same name, and nfs4.ErrMoved if it is here after all, or is named otherwise there.
func (c *Client) Refer(ctx context.Context, name string) error {
	share := split(c.Share(name))
	enter := new(Compound).PutRootFH().Lookup(share...)
	enter.GetFH()
	if err := c.Do(ctx, enter); err == nil {
		return nfs4.ErrMoved
	} else if !isAny(err, nfs4.ErrMoved) {
		return err
	}
	ask := new(Compound).PutRootFH().Lookup(share...)
	attrs := ask.GetAttr(nfs4.AttrFSLocations)
	if err := c.Do(ctx, ask); err != nil {
		return err
	}
	if attrs.Locations != nil {
		for _, place := range attrs.Locations.Places {
			if len(place.Servers) > 0 && slices.Equal(place.Root, share) {
				return &Referral{hostPort(place.Servers[0])}
			}
		}
	}
	return fmt.Errorf("%w, and no other server has it under that name", nfs4.ErrMoved)
}

// hostPort reads a host name, an address, or a universal address, which has a port.
func hostPort(server string) string {
	if a, ok := parseUniversal(server); ok {
		return a.String()
	}
	return net.JoinHostPort(server, strconv.Itoa(nfs4.Port))
}
