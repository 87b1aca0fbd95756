package client

import (
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
)

const pageSize = 128 << 10

var listedAttrs = []nfs4.Attr{
	nfs4.AttrType, nfs4.AttrSize, nfs4.AttrFileID, nfs4.AttrMode, nfs4.AttrOwner, nfs4.AttrOwnerGroup, nfs4.AttrTimeModify,
	nfs4.AttrRdAttrError, // or a share on another server would fail the listing
}

// folder is an fs.ReadDirFile that holds one page of its listing at a time.
type folder struct {
	info
	client *Client
	mount  *nfs4client.Client

	mu     sync.Mutex
	page   nfs4client.Page
	cookie uint64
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

func (c *Client) openDir(name string) (*folder, error) {
	found, mount, err := c.find("open", name, follow)
	if err != nil {
		return nil, err
	}
	if !found.IsDir() {
		return nil, pathError("open", name, syscall.ENOTDIR)
	}
	return &folder{info: found.(info), client: c, mount: mount}, nil
}

func (d *folder) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *folder) Read([]byte) (int, error)   { return 0, pathError("read", d.name, syscall.EISDIR) }
func (d *folder) Close() error               { return nil }

func (d *folder) ReadDir(n int) (entries []fs.DirEntry, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for n <= 0 || len(entries) < n {
		if len(d.page.Entries) == 0 && !d.page.EOF {
			if err := d.nextPage(); err != nil {
				return entries, pathError("readdir", d.name, err)
			}
		}
		if len(d.page.Entries) == 0 {
			break
		}
		e := &d.page.Entries[0]
		entries, d.page.Entries = append(entries, entry{info{e.Name, &e.Attrs}, d.client, d.name}), d.page.Entries[1:]
	}
	if n > 0 && len(entries) == 0 {
		return nil, io.EOF
	}
	return entries, nil
}

func (d *folder) nextPage() error {
	list := nfs4client.At(d.attrs.Handle)
	page := list.ReadDir(d.cookie, pageSize, listedAttrs...)
	if err := d.mount.Do(d.client.ctx, list); err != nil {
		return err
	}
	cookie := d.cookie
	for i, e := range page.Entries {
		if e.Error == nfs4.ErrMoved {
			page.Entries[i].Type = nfs4client.Dir
		} else if e.Error != nfs4.OK {
			return e.Error
		}
		// Callers join these names to paths of their own.
		if cookie = e.Cookie; !validEntry(e.Name) {
			return fmt.Errorf("the server lists the impossible name %q", e.Name)
		}
	}
	if !page.EOF && cookie == d.cookie {
		return io.ErrNoProgress
	}
	d.page, d.cookie = *page, cookie
	return nil
}
