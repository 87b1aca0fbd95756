package report

import "time"

// Set is a checkpoint, or another tree that is judged as a whole.
type Set struct {
	Path    string    `json:"path"`
	Files   int64     `json:"files"`
	Size    int64     `json:"size"`
	Lost    int64     `json:"lost_files"`
	Written time.Time `json:"written"`
	Deleted time.Time `json:"deleted,omitzero" doc:"Set while it is deleted, and can still be recovered"`
	Done    bool      `json:"done,omitempty" doc:"It has now been recovered, or discarded"`
	Error   string    `json:"error,omitempty" doc:"Why it could not be recovered"`
	Missing []string  `json:"missing,omitempty" doc:"Files that did not come back, as they were deleted while being written"`
}

// Damage is what a loss has done to the sets in one folder.
type Damage struct {
	Folder      string `json:"folder"`
	Damaged     []Set  `json:"damaged"`
	NewestWhole *Set   `json:"newest_whole,omitempty" doc:"The set to resume from"`
}

// Action is what to do with what can be recovered.
type Action uint8

// The actions.
const (
	List Action = iota
	BringBack
	Discard
)
