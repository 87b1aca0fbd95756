package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/load"
)

const localDisk = "the local disk"

// ownHost is an mds in a process of its own, with a direct client on the host of its one volume.
type ownHost struct {
	b               *testing.B
	admin           *api.Client
	client          *client.Client
	address, volume string
}

func startOwnHost(b *testing.B) *ownHost {
	dir, address, apiAddress := runMDS(b)
	token, err := os.ReadFile(filepath.Join(dir, "state", "admin.token"))
	must(b, err)
	h := &ownHost{b: b, address: address, volume: filepath.Join(dir, "volume")}
	h.admin, err = api.NewClient("http://"+apiAddress, strings.TrimSpace(string(token)))
	must(b, err)
	h.client = h.dial()
	b.Cleanup(func() { must(b, h.client.Close()) })
	awaitQuiet()
	return h
}

func (h *ownHost) dial() *client.Client {
	c, err := client.Dial(h.b.Context(), h.address, "ai", client.Options{})
	must(h.b, err)
	return c
}

// carried returns how many bytes have gone through the mds.
func (h *ownHost) carried() int64 {
	status, err := h.admin.Status(h.b.Context())
	must(h.b, err)
	return status.BytesRead + status.BytesWritten
}

// bypassing fails the row if the mds carries a byte during it. A folder volume has no other way in.
func (h *ownHost) bypassing(row func()) {
	before := h.carried()
	row()
	if n := h.carried() - before; n != 0 {
		h.b.Fatalf("%d bytes went through the mds, and not by the bypass", n)
	}
}

// target is the direct client, but with a cache that can be dropped like a local folder's.
func (h *ownHost) target() load.Target {
	direct := load.Direct(h.client).Clients[0]
	return load.Target{Free: -1, Clients: []load.FS{&coldVolume{
		FS: direct, folder: h.volume, disk: onDisk(h.b, h.volume).Clients[0], byName: make(map[string]string), byHead: make(map[head]string),
	}}}
}

func onDisk(b *testing.B, dir string) load.Target {
	target, err := load.Folder(dir)
	must(b, err)
	if target.Cache != "" {
		b.Fatalf("TMPDIR must be on a local disk: %s", target.Cache)
	}
	return target
}

// filesBelow lists the regular files below a folder, by their names in it.
func filesBelow(folder string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			names = append(names, name)
		}
		return err
	})
	return names, err
}

// head is a file's first bytes, which tell the files of a row apart.
type head [32]byte

func headOf(in load.FS, name string) (h head, err error) {
	f, err := in.Open(context.Background(), name)
	if err != nil {
		return h, err
	}
	if _, err = f.ReadAt(h[:], 0); errors.Is(err, io.EOF) {
		err = nil
	}
	return h, errors.Join(err, f.Close())
}

// coldVolume evicts a file by evicting its object. Each file is written once.
type coldVolume struct {
	load.FS
	folder string
	disk   load.FS

	mu     sync.Mutex
	byName map[string]string
	byHead map[head]string
}

func (v *coldVolume) Evict(name string, offset, length int64) error {
	object, err := v.object(name)
	if err != nil {
		return fmt.Errorf("finding the object of %s: %w", name, err)
	}
	return v.disk.Evict(object, offset, length)
}

func (v *coldVolume) object(name string) (string, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if object, known := v.byName[name]; known {
		return object, nil
	}
	h, err := headOf(v.FS, name)
	if err == nil && v.byHead[h] == "" {
		err = v.index()
	}
	if err != nil || v.byHead[h] == "" {
		return "", errors.Join(err, fs.ErrNotExist)
	}
	v.byName[name] = v.byHead[h]
	return v.byHead[h], nil
}

func (v *coldVolume) index() error {
	objects, err := filesBelow(v.folder)
	for _, object := range objects {
		h, err := headOf(v.disk, object)
		if err != nil {
			return err
		}
		v.byHead[h] = object
	}
	return err
}
