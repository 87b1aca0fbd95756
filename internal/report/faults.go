package report

import "time"

// The states of a Casualty.
const (
	// Recoverable means that the last safe version can be brought back.
	Recoverable = "recoverable"
	Recovered   = "recovered"
	// Gone means that no version has a good copy.
	Gone = "lost"
	// Intact means that the current version has a good copy, and an older one is still kept.
	Intact = "intact"
	// Open means that the file is being written.
	Open = "open"
	// Repairable means that a copy was damaged, and a good one remains to repair it from.
	Repairable = "repairable"
)

// Casualty is a file that has been damaged or lost, or that could be taken back to an older version.
type Casualty struct {
	Path  string `json:"path"`
	State string `json:"state" enum:"recoverable,recovered,lost,intact,open,repairable"`
	// Kept is the version that recover brings back.
	Kept   *Version `json:"kept,omitempty"`
	Detail string   `json:"detail,omitempty"`
}

// Version describes one version of a file.
type Version struct {
	Size  int64     `json:"size"`
	Mtime time.Time `json:"mtime"`
}

// Loss lists the files whose current version a lost volume took with it.
type Loss struct {
	Volumes []string   `json:"volumes"`
	Files   []Casualty `json:"files"`
	Sets    []Damage   `json:"sets"`
}

// Recovery lists the files under a path that are lost, or have an older version.
type Recovery struct {
	Path  string     `json:"path"`
	Files []Casualty `json:"files"`
	Sets  []Set      `json:"deleted_sets"`
}

// Scrub is the outcome of verifying checksums.
type Scrub struct {
	Files  int64 `json:"files"`
	Copies int64 `json:"copies"`
	Bytes  int64 `json:"bytes"`
	// Recorded counts the versions that were given their first checksum.
	Recorded int64 `json:"checksums_recorded"`
	// Open counts the files that were skipped because they were being written.
	Open    int64      `json:"open_files"`
	Damaged []Casualty `json:"damaged"`
	// Unread counts the copies that could not be verified, and Errors says why for the first few.
	Unread int64    `json:"unread_copies"`
	Errors []string `json:"errors"`
}

// Backup describes a backup of the metadata.
type Backup struct {
	// To is a volume's name or a file's path.
	To    string    `json:"to"`
	Taken time.Time `json:"taken"`
	Size  int64     `json:"size"`
}

// Restore is the outcome of a restore.
type Restore struct {
	From Backup `json:"from_backup"`
	// Replaced is where the metadata that was there before is now.
	Replaced string `json:"replaced,omitempty"`
	Files    int64  `json:"files"`
	// Lost lists the files that did not come back as they were in the backup.
	Lost []Casualty `json:"lost"`
	// Unverified lists the files that came back with no proof that they have not been written since.
	Unverified []string `json:"unverified"`
	SetAside   int64    `json:"objects_set_aside"`
	Notes      []string `json:"notes"`
}

// Aside lists the objects that a restore has set aside on a volume, by their names there.
type Aside struct {
	Volume  string   `json:"volume"`
	Objects []string `json:"objects"`
}

// Progress is how far some long work has got. All is zero if none is under way.
type Progress struct {
	Files     int64 `json:"files"`
	Bytes     int64 `json:"bytes" doc:"Zero for work that reads no file's contents"`
	FilesDone int64 `json:"files_done"`
	BytesDone int64 `json:"bytes_done"`
}

// Plus returns the sum of two.
func (p Progress) Plus(o Progress) Progress {
	return Progress{p.Files + o.Files, p.Bytes + o.Bytes, p.FilesDone + o.FilesDone, p.BytesDone + o.BytesDone}
}
