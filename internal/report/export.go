package report

// Node is a file of any type, with all that an export needs of it. Names are bytes, since they need not be text.
type Node struct {
	ID     uint64  `json:"id"`
	Name   []byte  `json:"name,omitempty"`
	Cookie uint64  `json:"cookie,omitempty" doc:"Its place in its folder's listing"`
	Last   bool    `json:"last,omitempty" doc:"It ends that listing"`
	Type   uint8   `json:"type" doc:"As in NFS: 1 file, 2 folder, 3 block device, 4 character device, 5 symlink, 6 socket, 7 FIFO"`
	Mode   uint32  `json:"mode"`
	UID    uint32  `json:"uid"`
	GID    uint32  `json:"gid"`
	Links  uint32  `json:"links"`
	Atime  Instant `json:"atime"`
	Mtime  Instant `json:"mtime"`
	Change uint64  `json:"change" doc:"Rises with every change"`
	Device uint64  `json:"device,omitempty" doc:"major<<32 | minor"`
	Target []byte  `json:"target,omitempty"`
	Xattrs []Xattr `json:"xattrs,omitempty"`

	Size     int64   `json:"size"`
	Checksum uint64  `json:"checksum,omitempty" doc:"XXH3, if it is known"`
	Open     bool    `json:"open,omitempty" doc:"It may be written at any moment"`
	Lost     bool    `json:"lost,omitempty" doc:"No copy is good, or it is open and its one copy does not answer"`
	Copies   []Place `json:"copies,omitempty" doc:"The good copies, the best first"`
	Older    []Place `json:"older,omitempty" doc:"The good copies of older versions"`
}

// Instant is a Unix time. Unlike a date in JSON, it can be in any year.
type Instant struct {
	Seconds int64 `json:"s"`
	Nanos   int   `json:"ns"`
}

// Xattr is an extended attribute, named without its "user.".
type Xattr struct {
	Name  []byte `json:"name"`
	Value []byte `json:"value,omitempty"`
}

// Place is where the bytes of one copy lie.
type Place struct {
	ID     uint64 `json:"id"`
	Volume string `json:"volume"`
	Object string `json:"object" doc:"Its path on the volume"`
	Offset int64  `json:"offset" doc:"Where the bytes start; zero unless the object is a pack"`
	Length int64  `json:"length"`
}

// Export is the outcome of an export.
type Export struct {
	From *Backup `json:"from_backup,omitempty"`
	// Files counts the names of all but folders.
	Files   int64 `json:"files"`
	Folders int64 `json:"folders"`
	Bytes   int64 `json:"bytes"`
	// Verified counts the files that matched a checksum, and Unverified those that have bytes but no checksum.
	Verified   int64 `json:"verified"`
	Unverified int64 `json:"unverified"`
	// Failed counts what was left out or may be wrong, and Failures lists the first of those.
	Failed   int64     `json:"failure_count"`
	Failures []Failure `json:"failures"`
	NotKept  []NotKept `json:"not_kept"`
	// Stopped is why the export ended early, if it did.
	Stopped string `json:"stopped,omitempty"`
}

// Failure is what went wrong with one file.
type Failure struct {
	Path  string `json:"path"`
	Error string `json:"error"`
}

// NotKept is a kind of attribute that some files were written without.
type NotKept struct {
	What  string  `json:"what"`
	Files int64   `json:"files"`
	First Failure `json:"first"`
	// NeedsRoot is set if it was only to be expected, because the export did not run as root.
	NeedsRoot bool `json:"needs_root"`
}
