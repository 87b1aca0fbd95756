package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/testenv"
)

// behaves runs what must hold on any server, each part in a folder of its own.
func behaves(t *testing.T, address, share string) {
	top := dial(t, address, share, client.Options{})
	for name, test := range map[string]func(*testing.T, *client.Client){
		"fs": testFS, "errors": testErrors, "names": testNames, "batch": testBatch, "crowd": testCrowd, "file": testFileLikeLocal,
	} {
		t.Run(name, func(t *testing.T) {
			must(t, top.Mkdir(name, 0o755))
			test(t, dial(t, address, share+"/"+name, client.Options{}))
		})
	}
}

func TestOnAFolderVolume(t *testing.T) {
	behaves(t, startCluster(t, folderVolume(t)).NFSAddr.String(), "ai")
}

func TestAFileByLayout(t *testing.T) {
	testFileLikeLocal(t, startCluster(t, nfsVolume(t)).dial(client.Options{}))
}

func TestAgainstGanesha(t *testing.T) {
	address, _ := testenv.Ganesha4(t)
	behaves(t, address, testenv.Ganesha4Share)
	_, err := client.Dial(t.Context(), address, testenv.Ganesha4Share, client.Options{MinorVersion: 2})
	wantErr(t, err, syscall.EPROTONOSUPPORT) // so the others fell back
}

func testFS(t *testing.T, c *client.Client) {
	must(t, c.MkdirAll("a/b/empty", 0o755))
	must(t, c.WriteFile("a/b/one", []byte("one"), 0o644))
	must(t, c.WriteFile("none", nil, 0o600))
	must(t, c.WriteFile("a/two", seeded(1, 300), 0o644))
	must(t, c.Symlink("b/one", "a/link"))
	must(t, fstest.TestFS(c, "a/b/one", "a/b/empty", "none", "a/two", "a/link"))
}

func testErrors(t *testing.T, c *client.Client) {
	must(t, c.MkdirAll("d/e", 0o755))
	must(t, c.WriteFile("f", nil, 0o644))
	for link, target := range map[string]string{"loop": "loop", "up": "../x", "abs": "/etc"} {
		must(t, c.Symlink(target, link))
	}
	for name, want := range map[string]error{
		"missing": syscall.ENOENT, "d": syscall.EISDIR, ".": syscall.EISDIR, "f/x": syscall.ENOTDIR, "loop": syscall.ELOOP,
		"up": syscall.EXDEV, "abs/passwd": syscall.EXDEV, "../f": fs.ErrInvalid, "/f": fs.ErrInvalid, "": fs.ErrInvalid,
		"a\x00b": fs.ErrInvalid, strings.Repeat("n", 256): syscall.ENAMETOOLONG,
	} {
		_, err := c.ReadFile(name)
		wantErr(t, err, want)
	}
	wantErr(t, c.Mkdir("d", 0o755), syscall.EEXIST)
	wantErr(t, c.MkdirAll("f", 0o755), syscall.ENOTDIR)
	wantErr(t, c.Remove("d"), syscall.ENOTEMPTY)
	wantErr(t, c.Rename("missing", "x"), syscall.ENOENT)
	wantErr(t, c.WriteFile("d", nil, 0o644), syscall.EISDIR)
	must(t, errors.Join(c.Symlink("f", "tof"), c.Symlink(".", "here")))
	wantErr(t, c.WriteFile("here", nil, 0o644), syscall.EISDIR)
	_, err := c.OpenFile("here/tof", os.O_WRONLY|os.O_TRUNC|syscall.O_NOFOLLOW, 0)
	wantErr(t, err, syscall.ELOOP)
	_, err = c.OpenFile("f", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	wantErr(t, err, syscall.EEXIST)
	if !os.IsExist(err) {
		t.Errorf("package os does not know %v", err)
	}
	f, err := c.OpenFile("f", os.O_RDONLY, 0)
	must(t, err)
	_, err = f.Write([]byte("x"))
	wantErr(t, err, syscall.EBADF)
	must(t, c.Close())
	wantErr(t, f.Close(), fs.ErrClosed)
	wantErr(t, c.WriteFile("f", nil, 0o644), fs.ErrClosed)
}

func testNames(t *testing.T, c *client.Client) {
	must(t, c.Mkdir("run", 0o755))
	must(t, c.WriteFile("run/a", []byte("old"), 0o644))
	must(t, c.Rename("run", "kept"))
	wantErr(t, c.WriteFile("run/a", []byte("new"), 0o644), syscall.ENOENT)
	must(t, c.Symlink("kept", "latest"))
	must(t, c.Rename("latest/a", "latest/b"))
	when := time.Unix(1e9, 123456789)
	must(t, c.Symlink("../latest/b", "kept/link"))
	must(t, c.Chmod("kept/link", 0o751))
	must(t, c.Chtimes("kept/link", time.Time{}, when))
	if got, err := c.Lstat("kept/b"); err != nil || got.Mode() != 0o751 || !got.ModTime().Equal(when) || got.Size() != 3 {
		t.Errorf("got %v, %v", got, err)
	}
	deep := strings.Repeat("d/", 70) + "end" // more than one compound may look up
	must(t, c.MkdirAll(deep, 0o755))
	must(t, c.WriteFile(deep+"/x", []byte("deep"), 0o644))
	must(t, c.Rename(deep+"/x", deep+"/y"))
	wantFile(t, c, deep+"/y", []byte("deep"))

	f, err := c.OpenFile("fresh", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	must(t, err)
	must(t, f.Close())
	if got, err := c.Stat("fresh"); err != nil || time.Since(got.ModTime()).Abs() > time.Hour || got.Mode() != 0o600 {
		t.Errorf("an exclusive create left %v, %v", got, err)
	}
}

func testBatch(t *testing.T, c *client.Client) {
	must(t, c.Mkdir("sub", 0o755))
	var names []string
	want := make(map[string][]byte)
	for i := range 40 {
		name := fmt.Sprint([]string{"", "sub/"}[i/7%2], i)
		names, want[name] = append(names, name), seeded(byte(i), []int{0, 1, 4096, 100_000, 4096, 200_000}[i%6])
		must(t, c.WriteFile(name, want[name], 0o644))
		if i%9 == 0 {
			names = append(names, "missing")
		}
	}
	must(t, c.Symlink("2", "link"))
	names, want["link"] = append(names, "link", "../bad"), want["2"]
	next := 0
	for got, err := range c.ReadFiles(names) {
		data, exists := want[got.Name]
		if got.Name != names[next] || (err == nil) != exists || !bytes.Equal(got.Data, data) {
			t.Errorf("for %s, got %s with %d bytes and %v", names[next], got.Name, len(got.Data), err)
		}
		next++
	}
	if next != len(names) {
		t.Errorf("got %d of %d files", next, len(names))
	}
}

func testCrowd(t *testing.T, c *client.Client) {
	var all sync.WaitGroup
	for i := range 200 {
		all.Go(func() {
			name, data := fmt.Sprint(i), seeded(byte(i), 4096)
			if err := c.WriteFile(name, data, 0o644); err != nil {
				t.Error(err)
			}
			wantFile(t, c, name, data)
		})
	}
	all.Wait()
	if entries, err := c.ReadDir("."); err != nil || len(entries) != 200 {
		t.Errorf("listed %d files, and %v", len(entries), err)
	}
}

type file interface {
	io.ReadWriteSeeker
	io.ReaderAt
	io.WriterAt
	Truncate(int64) error
}

// testFileLikeLocal makes the same random calls on a File and on an os.File.
func testFileLikeLocal(t *testing.T, c *client.Client) {
	local, err := os.Create(filepath.Join(t.TempDir(), "f"))
	must(t, err)
	defer local.Close()
	remote, err := c.Create("f")
	must(t, err)
	random, source := rand.New(rand.NewPCG(1, 2)), seeded(3, 6<<20)
	for step := range 120 {
		op, offset, size := random.IntN(9), random.Int64N(3<<20), random.IntN([]int{100, 5000, 200_000, 200_000, 5 << 20}[random.IntN(5)])
		data := source[step:][:size]
		if want, got := apply(t, local, op, data, offset), apply(t, remote, op, data, offset); !bytes.Equal(got, want) {
			t.Fatalf("step %d, operation %d of %d bytes at %d: the results differ", step, op, size, offset)
		}
	}
	must(t, remote.Close())
	want, err := os.ReadFile(local.Name())
	must(t, err)
	appending, err := c.OpenFile("f", os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = appending.Write([]byte("more"))
	must(t, errors.Join(err, appending.Close()))
	wantFile(t, c, "f", append(want, "more"...))
}

func apply(t *testing.T, f file, op int, data []byte, offset int64) []byte {
	var n int
	var err error
	p := make([]byte, len(data))
	switch op {
	case 0, 1:
		_, err = f.Write(data)
	case 2:
		_, err = f.WriteAt(data, offset)
	case 3, 4:
		n, err = io.ReadFull(f, p)
	case 5:
		n, err = f.ReadAt(p, offset)
	case 6, 7:
		_, err = f.Seek(offset, io.SeekStart)
	case 8:
		err = f.Truncate(offset + 1<<20)
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		must(t, err)
	}
	return p[:n]
}
