package report

import "time"

// Listing is a page of a folder's entries, in the order in which they were made.
type Listing struct {
	Entry
	Entries []Entry `json:"entries" doc:"None, unless the path is a folder"`
	Next    uint64  `json:"next,omitempty" doc:"If there are more, the after that gives them"`
}

// Entry is a file of any type. What takes a walk to find out is left to Where.
type Entry struct {
	Path      string    `json:"path"`
	Type      string    `json:"type" enum:"file,folder,symlink,special"`
	Mtime     time.Time `json:"mtime"`
	Size      int64     `json:"size" doc:"Of a file; it lags while that is being written"`
	State     string    `json:"state,omitempty" enum:"writing,complete,safe,lost" doc:"Of a file"`
	Copies    []Copy    `json:"copies,omitempty" doc:"The first of a file's copy_count copies"`
	CopyCount int       `json:"copy_count,omitempty"`
}
