// Package report holds the answers that the REST API gives and the commands print.
package report

import (
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Path makes a path fit for JSON, which cannot carry every byte. One that is not UTF-8 becomes a
// quoted Go string; no other starts with a quote.
func Path(path string) string {
	if utf8.ValidString(path) {
		return path
	}
	return strconv.Quote(path)
}

// RawPath undoes Path.
func RawPath(path string) string {
	if raw, err := strconv.Unquote(path); err == nil && path[0] == '"' {
		return raw
	}
	return path
}

// Date makes a file's time, which its owner can set to anything, fit for JSON, which has only the years 0 to 9999.
func Date(t time.Time) time.Time {
	first, last := time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	switch {
	case t.Before(first) || t.Year() < first.Year():
		return first
	case t.After(last) || t.Year() > last.Year():
		return last
	}
	return t
}

// Size spells a number of bytes.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// InputError is a mistake in what the admin asked for, as opposed to a failure to do it.
type InputError struct{ Err error }

func (e InputError) Error() string { return e.Err.Error() }
func (e InputError) Unwrap() error { return e.Err }

// IsBadInput reports whether an error is an InputError.
func IsBadInput(err error) bool { return errors.As(err, new(InputError)) }

// BadInput returns an InputError.
func BadInput(format string, args ...any) error { return InputError{fmt.Errorf(format, args...)} }

// Status is the state of the cluster.
type Status struct {
	Version      string   `json:"version"`
	Volumes      []Volume `json:"volumes"`
	Hosts        []Host   `json:"hosts"`
	Movers       []Mover  `json:"movers"`
	Backlog      Backlog  `json:"backlog"`
	Files        int64    `json:"files" doc:"Files and folders in all shares"`
	Bytes        int64    `json:"bytes"`
	BytesAtRisk  int64    `json:"bytes_at_risk"`
	OldestAtRisk *Since   `json:"oldest_at_risk,omitempty" doc:"The file that has been at risk longest"`
	BytesRead    int64    `json:"bytes_read_through_mds"`
	BytesWritten int64    `json:"bytes_written_through_mds"`
	Clients      int      `json:"clients"`
	Grace        bool     `json:"grace"`
	LastBackup   *Backup  `json:"last_backup,omitempty" doc:"The last that reached a volume"`
	Warnings     []string `json:"warnings"`

	Groups []GroupStatus `json:"groups,omitempty" doc:"If any has an error, the figures leave its shares out"`
}

// Mover is a mover that the mds has lately heard from.
type Mover struct {
	Name         string    `json:"name"`
	Host         string    `json:"host"`
	LocalVolumes []string  `json:"local_volumes"`
	Running      int       `json:"running"`
	LastSeen     time.Time `json:"last_seen"`
}

// Backlog is the work that the objectives still call for.
type Backlog struct {
	Files       int64  `json:"files" doc:"Files and folders that wait for evaluation or moves, the blocked ones included"`
	Blocked     int64  `json:"blocked" doc:"Files whose objectives cannot be met until something changes"`
	Scheduled   int64  `json:"scheduled" doc:"Files that wait for an objective's schedule"`
	Overdue     int64  `json:"overdue" doc:"Files that have failed an objective for longer than its within"`
	MostOverdue *Since `json:"most_overdue,omitempty"`
	Queued      int    `json:"queued_jobs"`
	Running     int    `json:"running_jobs"`
	Failure     string `json:"last_failure,omitempty" doc:"Why a job last failed, until its file moves"`
}

// Since is a file, and when it came to be in some state.
type Since struct {
	Path  string    `json:"path"`
	Size  int64     `json:"size"`
	Since time.Time `json:"since"`
}

// Job is a copy that waits, runs or has lately ended.
type Job struct {
	Path  string `json:"path"`
	From  string `json:"from"`
	To    string `json:"to"`
	Mover string `json:"mover,omitempty"`
	Done  int64  `json:"bytes_done"`
	Total int64  `json:"bytes_total"`
	State string `json:"state" enum:"queued,running,done,failed"`
	Error string `json:"error,omitempty"`
}

// MoverStatus is a mover's account of itself.
type MoverStatus struct {
	Name           string   `json:"name"`
	Host           string   `json:"host"`
	LocalVolumes   []string `json:"local_volumes"`
	Running        int      `json:"running"`
	Done           int64    `json:"done"`
	Failed         int64    `json:"failed"`
	BytesMoved     int64    `json:"bytes_moved"`
	BytesPerSecond int64    `json:"bytes_per_second"`
	Error          string   `json:"error,omitempty" doc:"Why the mds cannot be reached"`
}

// The states of a file or a folder as a whole, apart from Lost.
const (
	Writing  = "writing"
	Complete = "complete"
	Safe     = "safe"
)

// Where is a file's copies, or a folder's totals by volume.
type Where struct {
	Path       string `json:"path"`
	Files      *int64 `json:"files,omitempty" doc:"Of a folder: the regular files below it"`
	Size       int64  `json:"size"`
	Aligned    bool   `json:"aligned"`
	Safe       bool   `json:"safe"`
	State      string `json:"state" enum:"writing,complete,safe,lost" doc:"Of all its files together"`
	Incomplete string `json:"incomplete,omitempty" doc:"What its set lacks to be complete"`
	// Reason says what keeps the file, or the first such file in the folder, from being aligned.
	Reason  string  `json:"reason,omitempty"`
	Copies  []Copy  `json:"copies,omitzero" required:"false"`
	Volumes []Total `json:"volumes,omitzero" required:"false"`
}

// Copy is one copy of a file.
type Copy struct {
	Volume string `json:"volume"`
	Tier   string `json:"tier"`
	State  string `json:"state" enum:"current,stale,unreachable,damaged"`
}

// Total counts the current copies that a volume has of a folder's files.
type Total struct {
	Volume string `json:"volume"`
	Tier   string `json:"tier"`
	Files  int64  `json:"files"`
	Bytes  int64  `json:"bytes"`
}

// Wait is the outcome of waiting for a path.
type Wait struct {
	Path string `json:"path"`
	Met  bool   `json:"met"`
	// Reason names a file that is in the way, and says why.
	Reason string `json:"reason,omitempty"`
}

// Objectives describes a set of objectives.
type Objectives struct {
	Names    []string `json:"objectives"`
	Text     string   `json:"text,omitempty"`
	Warnings []string `json:"warnings"`
}

// Check is the outcome of verifying the metadata and the volumes.
type Check struct {
	Sound  bool  `json:"sound"`
	Files  int64 `json:"files"`
	Copies int64 `json:"copies"`
	// Faults lists the first of FaultCount faults.
	Faults     []string `json:"faults"`
	FaultCount int64    `json:"fault_count"`
	// Notes are worth knowing, and are not faults.
	Notes []string `json:"notes"`
}
