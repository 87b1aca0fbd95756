package load

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/terracefs/terrace/client"
)

// Direct is a target that is reached through direct clients, all dialled to the same folder.
// The caller closes them, and sets Free if it knows the room.
func Direct(clients ...*client.Client) Target {
	t := Target{Free: -1, Cache: "reads may have come from the memory of the mds or of a volume's host, which a client cannot drop"}
	for _, c := range clients {
		t.Clients = append(t.Clients, direct{c})
	}
	return t
}

type direct struct{ c *client.Client }

func (d direct) Mkdir(_ context.Context, name string) error { return d.c.Mkdir(name, 0o700) }

func (d direct) Remove(_ context.Context, name string) error { return d.c.Remove(name) }

func (d direct) WriteFile(_ context.Context, name string, data []byte) error {
	return d.c.WriteFile(name, data, 0o600)
}

func (d direct) ReadFile(_ context.Context, name string, _ []byte) ([]byte, error) {
	return d.c.ReadFile(name)
}

func (d direct) Create(_ context.Context, name string) (io.WriteCloser, error) {
	return d.c.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (d direct) Open(_ context.Context, name string) (File, error) {
	f, err := d.c.OpenFile(name, os.O_RDONLY, 0)
	return directFile{f}, err
}

// Evict has nothing to do: the client keeps no bytes of a closed file.
func (direct) Evict(string, int64, int64) error { return nil }

type directFile struct{ *client.File }

// ReadAt seeks and reads, because only Read fetches ahead, as the kernel does for a folder.
func (f directFile) ReadAt(buf []byte, offset int64) (int, error) {
	if _, err := f.Seek(offset, io.SeekStart); err != nil {
		return 0, err
	}
	n, err := io.ReadFull(f.File, buf)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}
