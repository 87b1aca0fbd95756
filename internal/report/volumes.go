package report

import "time"

// The states of a volume.
const (
	Up   = "up"
	Down = "down"
	Lost = "lost"
)

// Volume is the state of one volume.
type Volume struct {
	Name        string    `json:"name"`
	Tier        string    `json:"tier"`
	Host        string    `json:"host"`
	URL         string    `json:"url"`
	State       string    `json:"state" enum:"up,down,lost"`
	Since       time.Time `json:"since,omitzero"`
	PausedUntil time.Time `json:"paused_until,omitzero"`
	Draining    bool      `json:"draining"`
	Error       string    `json:"error"`
	Copies      int64     `json:"copies"`
	Bytes       int64     `json:"bytes"`
	Garbage     int64     `json:"garbage_bytes"`
	Total       int64     `json:"total_bytes" doc:"Zero if the volume has no limit"`
	Free        int64     `json:"free_bytes"`
	ReadSpeed   int64     `json:"read_speed,omitempty" doc:"In bytes per second, as declared or measured"`
	Adopted     bool      `json:"adopted,omitempty" doc:"It is a source that was adopted in place, and takes no new data"`
	TakeOver    bool      `json:"take_over,omitempty" doc:"Files are deleted from the source once they have left it"`
}

// Host is a machine that has volumes. It is up if any of them is.
type Host struct {
	Name    string   `json:"name"`
	State   string   `json:"state" enum:"up,down"`
	Volumes []string `json:"volumes"`
}

// Change is the outcome of a command that changes volumes.
type Change struct {
	Volumes []string `json:"volumes"`
	// Done is false if the command was refused for the sake of the files in Left, or if a volume that it
	// added is not up.
	Done  bool       `json:"done"`
	Left  *Remainder `json:"left,omitempty"`
	Notes []string   `json:"notes"`
}

// Remainder is the files that still need some volumes.
type Remainder struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Examples are a few of the files.
	Examples []Holdup `json:"examples"`
}

// Holdup is a file, and why it still needs a volume.
type Holdup struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Clearance says how far a pause or a drain has got.
type Clearance struct {
	Volumes     []string  `json:"volumes"`
	PausedUntil time.Time `json:"paused_until,omitzero" doc:"When the first of their pauses ends"`
	Done        bool      `json:"done" doc:"Paused volumes may be switched off; drained ones may be removed"`
	Left        Remainder `json:"left"`
	Ended       string    `json:"ended,omitempty" doc:"Why there is no point in waiting"`
}
