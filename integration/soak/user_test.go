package soak

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/nap"
)

// slots is how many files a user has in each folder, so that the namespace stops growing.
const slots = 40

var folders = []string{"hot", "cold", "small"}

// door is a way to a user's files.
type door interface {
	write(name string, data []byte) error
	read(name string) ([]byte, error)
	remove(name string) error
	// reconnect makes the user a new client to the mds.
	reconnect() error
}

type contents struct {
	seed uint64
	size int
}

func (c contents) bytes() []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], c.seed)
	data := make([]byte, c.size)
	_, _ = rand.NewChaCha8(seed).Read(data) // it cannot fail
	return data
}

// user works in a folder of its own, and knows what each file there must hold.
type user struct {
	door
	name  string
	rng   *rand.Rand
	files map[string]contents
	calls int
}

func newUser(name string, d door, seed uint64) *user {
	return &user{door: d, name: name, rng: rand.New(rand.NewPCG(seed, 1)), files: map[string]contents{}}
}

func (u *user) work(ctx context.Context) error {
	for ; nap.Sleep(ctx, 25*time.Millisecond); u.calls++ {
		folder := folders[u.rng.IntN(len(folders))]
		name := fmt.Sprint(u.name, "/", folder, "/", u.rng.IntN(slots))
		_, exists := u.files[name]
		var err error
		switch luck := u.rng.IntN(200); {
		case luck == 0:
			err = u.reconnect()
		case !exists || luck < 30:
			c := contents{u.rng.Uint64(), 1 + u.rng.IntN(2<<20)}
			if folder == "small" {
				c.size = 1 + c.size%(16<<10)
			}
			u.files[name], err = c, u.write(name, c.bytes())
		case luck < 45:
			delete(u.files, name)
			err = u.remove(name)
		default:
			err = u.verify(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *user) verify(name string) error {
	data, err := u.read(name)
	if want := u.files[name]; err == nil && !bytes.Equal(data, want.bytes()) {
		err = fmt.Errorf("%s has %d bytes that are not the %d last written", name, len(data), want.size)
	}
	return err
}

func (u *user) verifyAll() (err error) {
	for name := range u.files {
		err = errors.Join(err, u.verify(name))
	}
	return err
}

type nfsDoor struct {
	*client.Client
	address string
}

func (s *site) nfsUser(name string, seed uint64) *user {
	d := &nfsDoor{address: s.nfs}
	err := d.reconnect()
	for _, folder := range folders {
		if err == nil {
			err = d.MkdirAll(name+"/"+folder, 0o755)
		}
	}
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = d.Close() })
	return newUser(name, d, seed)
}

func (d *nfsDoor) read(name string) ([]byte, error) { return d.ReadFile(name) }

// write overwrites in place, or as a trainer does, by a rename.
func (d *nfsDoor) write(name string, data []byte) error {
	if len(data)%2 == 0 {
		return d.WriteFile(name, data, 0o644)
	}
	if err := d.WriteFile(name+".draft", data, 0o644); err != nil {
		return err
	}
	return sentTwice(d.Rename(name+".draft", name))
}

func (d *nfsDoor) remove(name string) error { return sentTwice(d.Remove(name)) }

// sentTwice excuses a call that was repeated across a restart, and found its work done. Later reads show if it was.
func sentTwice(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (d *nfsDoor) reconnect() error {
	return untilServed(func() error {
		c, err := client.Dial(context.Background(), d.address, share, client.Options{})
		if err != nil {
			return err
		}
		if d.Client != nil {
			_ = d.Close() // the mds may have restarted since
		}
		d.Client = c
		return nil
	})
}

// untilServed repeats a call that does not itself wait for an mds that is restarting.
func untilServed(call func() error) error {
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if err := call(); err == nil || time.Since(start) > time.Minute {
			return err
		}
	}
}

type s3Door struct{ *minio.Client }

func (s *site) s3User(name string, seed uint64) *user {
	c, err := minio.New(s.s3, &minio.Options{Creds: credentials.NewStaticV4("soak", s3Secret, ""), Region: "us-east-1"})
	if err != nil {
		s.t.Fatal(err)
	}
	return newUser(name, s3Door{c}, seed)
}

func (d s3Door) write(name string, data []byte) error {
	return untilServed(func() error {
		_, err := d.PutObject(context.Background(), share, name, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
		return err
	})
}

func (d s3Door) read(name string) (data []byte, _ error) {
	err := untilServed(func() error {
		object, err := d.GetObject(context.Background(), share, name, minio.GetObjectOptions{})
		if err != nil {
			return err
		}
		defer object.Close()
		data, err = io.ReadAll(object)
		return err
	})
	return data, err
}

func (d s3Door) remove(name string) error {
	return untilServed(func() error { return d.RemoveObject(context.Background(), share, name, minio.RemoveObjectOptions{}) })
}

func (s3Door) reconnect() error { return nil }
