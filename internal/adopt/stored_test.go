package adopt

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/source"
)

// A scan compares entries with sightings that an earlier release has stored. If these changed, it would take
// every file for a new version.
func TestStoredBytes(t *testing.T) {
	const text = `{"exclude":["*.tmp"],"rate":1,"schedule":"@daily","uid":2,"gid":3,"mode":416}`
	with := settings{Exclude: []string{"*.tmp"}, Rate: 1, Schedule: "@daily", UID: 2, GID: 3, Mode: 0o640}
	if got := with.encode(); got != text || !reflect.DeepEqual(decodeSettings(text), with) {
		t.Errorf("the settings are %s", got)
	}

	tree, bucket := newReader(struct{ source.Tree }{}, with, 0), newReader(struct{ source.Bucket }{}, with, 0)
	for _, c := range []struct {
		by   *reader
		kind source.Type
		want string
	}{
		{tree, source.Regular, "fb 1 eb8b9e677f70bcca adb822a3ed9e798f"},
		{tree, source.Dir, "db 2 b44311ca572ac1a5 0cdbf1226b4ab327"},
		{tree, source.BlockDevice, "fb 3 70c4abc34001b100 68aeaf587ed0f125"},
		{tree, source.CharDevice, "fb 4 edcdc15c3d087ebf 4865844c9e5d6005"},
		{tree, source.Symlink, "fb 5 f0da226b20ca05dc f4baa5a376c612df"},
		{tree, source.Socket, "fb 6 190a9ada362a3e85 422f6e6c0e143f38"},
		{tree, source.FIFO, "fb 7 a92db9e6094cce65 ad035a5464267ac4"},
		{bucket, source.Regular, "fb 1 80661fa7c5de72ad 7b5b1233c041da21"},
		{bucket, source.Dir, "db 2 b44311ca572ac1a5 a89ff65f58233e75"},
	} {
		e := c.by.describe(source.Entry{
			Path: "a/b", Name: "b", Stamp: "stamp", Type: c.kind, Mode: 0o755, UID: 4, GID: 5, Size: 6, Mtime: time.Unix(7, 8),
			FileID: 9, Device: 10, Target: "target",
		})
		if got := fmt.Sprintf("%s %d %016x %016x", e.key, e.seen.Type, e.seen.Data, e.seen.Whole); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
