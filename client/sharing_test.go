package client_test

import (
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/testenv"
)

func appendTo(t *testing.T, c *client.Client, name string) *client.File {
	t.Helper()
	f, err := c.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	must(t, err)
	return f
}

func add(t *testing.T, f *client.File, text string) {
	t.Helper()
	_, err := io.WriteString(f, text)
	must(t, errors.Join(err, f.Sync()))
}

func TestAppendersTakeTurns(t *testing.T) {
	cl := startCluster(t, nfsVolume(t))
	c := cl.dial(client.Options{})
	files := []*client.File{appendTo(t, c, "log"), appendTo(t, c, "log"), appendTo(t, cl.dial(client.Options{}), "log")}
	for i, line := range []string{"one ", "two ", "three ", "four ", "five ", "six"} {
		add(t, files[i%len(files)], line)
	}
	wantFile(t, c, "log", []byte("one two three four five six"))
}

func TestReadSeesWhatOthersHaveSynced(t *testing.T) {
	cl := startCluster(t, folderVolume(t))
	writer := cl.dial(client.Options{})
	must(t, writer.WriteFile("f", []byte("old"), 0o644))
	f, err := cl.dial(client.Options{}).OpenFile("f", os.O_RDONLY, 0)
	must(t, err)
	want := func(text string) {
		t.Helper()
		got := make([]byte, len(text))
		if _, err := io.ReadFull(f, got); err != nil || string(got) != text {
			t.Errorf("read %q and %v, want %q", got, err, text)
		}
	}
	want("old")
	add(t, appendTo(t, writer, "f"), "er")
	want("er")

	for _, from := range []struct {
		offset int64
		whence int
		text   string
	}{{0, io.SeekStart, "start"}, {-5, io.SeekCurrent, "back."}, {-5, io.SeekEnd, "end.."}} {
		must(t, writer.WriteFile("f", []byte(from.text), 0o644))
		_, err := f.Seek(from.offset, from.whence)
		must(t, err)
		want(from.text)
	}
}

func TestAReaderThatIsCutOffReadsNoOldVersion(t *testing.T) {
	volume := ownVolume(folderVolume(t))
	cl := startCluster(t, volume)
	r := cl.relayWithShortLease()
	writer, old, fresh := cl.dial(client.Options{ThroughServer: true}), seeded(1, 300000), seeded(2, 300001)
	must(t, writer.WriteFile("f", old, 0o644))
	f, err := dial(t, r.Addr().String(), "ai", client.Options{Connections: 1, Timeout: 5 * time.Second}).OpenFile("f", os.O_RDONLY, 0)
	must(t, err)
	got := make([]byte, len(old))
	if _, err := f.ReadAt(got, 0); err != nil || !holdsObject(volume, len(old)) {
		t.Fatalf("no descriptor was borrowed: %v", err)
	}

	heal := r.cutOff()
	defer heal()
	testenv.Eventually(t, "the next renewal to be cut off", func() bool { return r.trap.Load() == nil })
	must(t, writer.WriteFile("f", fresh, 0o644))
	_, err = f.ReadAt(got, 0)
	wantErr(t, err, syscall.ETIMEDOUT)

	heal()
	if _, err := f.ReadAt(got, 0); err != nil || string(got) != string(fresh[:len(got)]) {
		t.Errorf("once it is back, it does not read the new version: %v", err)
	}
}
