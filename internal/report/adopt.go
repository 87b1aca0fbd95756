package report

import (
	"encoding/json"
	"time"
)

// AdoptRequest asks for a source to be adopted, or scanned again. What it leaves out stays as it was.
type AdoptRequest struct {
	Volume   json.RawMessage `json:"volume" doc:"The source, as an item of the configuration's volumes"`
	Path     string          `json:"path"`
	DryRun   bool            `json:"dry_run,omitempty" doc:"List the source, record nothing, and answer at the end"`
	TakeOver *bool           `json:"take_over,omitempty" doc:"Delete a source file once it has been moved away"`
	Exclude  *[]string       `json:"exclude,omitempty" doc:"Globs for a name, or with a slash for a path in the source"`
	Rate     *int64          `json:"rate,omitempty" doc:"Entries a second; 0 is no limit"`
	Schedule *string         `json:"schedule,omitempty" doc:"A cron line for further scans; empty is never"`
	Owner    *string         `json:"owner,omitempty" doc:"UID:GID, for S3 objects; at first 0:0"`
	Mode     *string         `json:"mode,omitempty" doc:"In octal, for S3 objects; at first 600"`
}

// Adoption is an adopted source, and its latest scan.
type Adoption struct {
	Volume   string   `json:"volume"`
	URL      string   `json:"url"`
	Path     string   `json:"path" doc:"Empty if that folder has been deleted"`
	TakeOver bool     `json:"take_over"`
	Exclude  []string `json:"exclude"`
	Rate     int64    `json:"rate"`
	Schedule string   `json:"schedule,omitempty"`

	Scan    uint64    `json:"scan" doc:"Counts from 1; 0 in a dry run"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	Stalled string    `json:"stalled,omitempty" doc:"Why the scan cannot go on for now"`

	Folders   int64 `json:"folders" doc:"Those found so far"`
	Listed    int64 `json:"folders_done"`
	Unscanned int64 `json:"folders_unscanned" doc:"Those that have never been listed to their end"`
	Added     int64 `json:"added" doc:"Entries of any type"`
	Bytes     int64 `json:"bytes_added"`
	Changed   int64 `json:"changed"`
	Removed   int64 `json:"removed"`
	Skipped   int64 `json:"skipped"`

	NoteCount int64      `json:"note_count"`
	Notes     []ScanNote `json:"notes" doc:"The first thousand, once the scan has ended"`
	Plan      *Plan      `json:"plan,omitempty" doc:"What the objectives in force will move"`
}

// The kinds of ScanNote.
const (
	NoteSkipped  = "skipped"
	NoteACL      = "acl"
	NoteConflict = "conflict"
	NoteLost     = "lost"
	NoteWarning  = "warning"
)

// ScanNote is what a scan has to say of an entry.
type ScanNote struct {
	Path string `json:"path" doc:"In the source"`
	Kind string `json:"kind" enum:"skipped,acl,conflict,lost,warning"`
	Text string `json:"text"`
}
