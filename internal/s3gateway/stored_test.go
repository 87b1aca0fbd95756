package s3gateway

import (
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
)

// These values are in the metadata, or with clients, so every release must compute the same.
func TestStoredHashesStay(t *testing.T) {
	ino := &namespace.Inode{ID: 7, Type: namespace.Regular, Ctime: time.Unix(5, 6)}
	ino.Version, ino.Size, ino.Mtime = 1, 2, time.Unix(3, 4)
	if got := fingerprint(ino); got != "2ac6959ab4de8c4702ea18dfcbca2a9e" {
		t.Errorf("a file's fingerprint is %s", got)
	}
	if got := (object{Inode: ino}).etag(); got != "a8e3614d9e8b676122f7ff7fdf149b1e-1" {
		t.Errorf("the ETag of a file from another door is %s", got)
	}
	if got := folderVerifier(1200, 1300, 0o2755); got != 0xacc889b3f6745623 {
		t.Errorf("a folder's verifier is %#x", got)
	}
}
