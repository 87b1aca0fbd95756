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
}

// Host is a machine that has volumes. It is up if any of them is.
type Host struct {
	Name    string   `json:"name"`
	State   string   `json:"state" enum:"up,down"`
	Volumes []string `json:"volumes"`
}
