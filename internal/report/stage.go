package report

import "time"

// StageRequest asks that a path be kept on some volumes for a job.
type StageRequest struct {
	Name  string `json:"name,omitempty" doc:"One is made up if it is left out"`
	Path  string `json:"path"`
	On    string `json:"on" doc:"A selector"`
	Every bool   `json:"every,omitempty" doc:"A copy on each host, not one spread over them"`
	For   string `json:"for" doc:"A duration such as 12h, after which it ends by itself"`
}

// Staging is a StageRequest that is in force.
type Staging struct {
	Name  string    `json:"name"`
	Path  string    `json:"path"`
	On    string    `json:"on"`
	Every bool      `json:"every"`
	Until time.Time `json:"until"`
}

// Staged is how far the stagings of one name have got.
type Staged struct {
	Name      string `json:"name"`
	Files     int64  `json:"files"`
	Bytes     int64  `json:"bytes"`
	FilesDone int64  `json:"files_done"`
	BytesDone int64  `json:"bytes_done"`
	Reason    string `json:"reason,omitempty" doc:"A file that is not there yet, and why"`
}
