// Package exam holds what the volumes and the NFS server find out about themselves for `mds doctor`.
// These are facts; package doctor judges them.
package exam

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// What a volume has at its top, by which a host knows its own.
const (
	MarkerName = "terrace-volume.json"
	ObjectsDir = "objects"
)

// ErrNoCredentials means that a bucket has no keys to sign with.
var ErrNoCredentials = errors.New("no S3 credentials")

// ProbePrefix starts the name of every probe.
const ProbePrefix = ".terrace-doctor-"

// Probe is the file or key that an examination makes and removes. The next removes one that was left.
type Probe struct {
	Name string
	// Owner is an id for backing files.
	Owner uint32
}

// Implementation is the name that the mds gives in EXCHANGE_ID, and Linux shows in mountstats.
const Implementation = "Terrace"

// Examiner is a volume that can try out what Terrace needs of it. It writes, so it is not for an adopted source.
type Examiner interface {
	// Examine returns what it had found when it was done or met an error.
	Examine(context.Context, Probe) (Volume, error)
}

// Volume is what an examination found. What is nil was not seen.
type Volume struct {
	// Top is the volume's own folder, and Objects the one that holds the backing files.
	Top, Objects *Permissions
	// Ahead is how far its clock is ahead of this machine's.
	Ahead *time.Duration

	// AnyPort says whether an export answers unprivileged ports.
	AnyPort *bool
	// Squashed says whether it treats root as someone else.
	Squashed *bool
	ReadOnly bool
	// AsClient is why a write such as a layout allows has failed.
	AsClient error

	// Denied lists the actions that a bucket refused, such as "s3:PutObject".
	Denied []string
}

// Refused reports whether the volume has turned down something that the mds needs.
func (v Volume) Refused() bool {
	return v.ReadOnly || v.Squashed != nil && *v.Squashed || len(v.Denied) > 0
}

// Permissions are a file's owner and mode.
type Permissions struct {
	UID, Mode uint32
	NotFolder bool
}

// LocalFolders looks at the folders of a volume on this machine.
func LocalFolders(dir string) (found Volume, err error) {
	if found.Top, err = Lstat(dir + "/."); err != nil {
		return found, err
	}
	if found.Objects, err = Lstat(filepath.Join(dir, ObjectsDir)); errors.Is(err, fs.ErrNotExist) {
		return found, nil
	}
	return found, err
}

// Lstat follows no symlink at the end of the path.
func Lstat(path string) (*Permissions, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	st := info.Sys().(*syscall.Stat_t)
	return &Permissions{UID: st.Uid, Mode: st.Mode & 0o7777, NotFolder: !info.IsDir()}, nil
}

// Ahead compares the time that another machine put on a file with this one's, before and after the call.
func Ahead(stamp, before, after time.Time) time.Duration {
	return max(stamp.Sub(after), 0) + min(stamp.Sub(before), 0)
}

// Client is a client of the NFS server.
type Client struct {
	// Name is the host name that it gave.
	Name string
	Addr netip.Addr
	// Host is that of the volumes on its machine, or empty.
	Host string
	// Kernel is set for a Linux mount.
	Kernel       bool
	Unprivileged bool
	Connections  int
	// Displaced is the address of a live client with the same name, whose state this one has lately ended.
	Displaced netip.Addr
}
