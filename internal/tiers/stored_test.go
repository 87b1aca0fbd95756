package tiers

import (
	"fmt"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/terracefs/terrace/internal/source"
)

// These are on volumes or in the metadata, and so may never change.
func TestStoredBytes(t *testing.T) {
	file := source.Entry{Size: 300, FileID: 2, Mtime: time.Unix(3, 4), Ctime: time.Unix(5, 6)}
	for _, c := range []struct{ what, got, want string }{
		{"marker", markerName + " " + string(Marker{Cluster: "C", Volume: 7}.encode()), `terrace-volume.json {"cluster":"C","volume":7,"format":1}` + "\n"},
		{"object", objectPath(0x0123456789abcdef), "objects/abc/0123456789abcdef"},
		{"object, by its parts", shardPath(0x0123456789abcdef) + "/" + objectName(0x0123456789abcdef), "objects/abc/0123456789abcdef"},
		{"checksum", fmt.Sprintf("%x", sumOf(nil)), "2d06800538d394c2"},
		{"mtime of an unwritten object", sentinelTime.UTC().Format(time.RFC3339), "1970-01-02T00:00:00Z"},
		{"stamp of a file", fmt.Sprintf("%x", treeStamp(&file)), "ac020200000000b2d05e04000000012a05f206"},
		{"stamp of a key", keyEntry("a", minio.ObjectInfo{Size: 300, ETag: `"etag"`}).Stamp, "300 etag"},
	} {
		if c.got != c.want {
			t.Errorf("the %s is %q, and was %q", c.what, c.got, c.want)
		}
	}
}
