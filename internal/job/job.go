// Package job is what the mds and its movers say to each other, in process or over REST.
package job

import (
	"context"
	"errors"
	"time"

	"github.com/terracefs/terrace/internal/tiers"
)

// MaxBatch is the most jobs that one mover runs at once.
const MaxBatch = 1024

// LongestPoll is how long Lease waits for work.
const LongestPoll = 10 * time.Second

// ErrDenied means that the mds refused the caller's token. Trying again does not help.
var ErrDenied = errors.New("the mds refused the token")

// Coordinator is the mds as a mover sees it.
type Coordinator interface {
	// Volumes lists the cluster's volumes.
	Volumes(ctx context.Context) ([]Volume, error)
	// Lease waits a few seconds for jobs. It returns early, perhaps with none, if the epoch differs.
	Lease(ctx context.Context, req Request) (Grant, error)
	// Heartbeat renews the leases of the jobs that it lists.
	Heartbeat(ctx context.Context, beat Heartbeat) (Orders, error)
	// Report ends a job. It may be repeated.
	Report(ctx context.Context, result Result) (Verdict, error)
}

// Volume is all that a mover needs to open a volume.
type Volume struct {
	Spec   tiers.Spec   `json:"spec"`
	Marker tiers.Marker `json:"marker"`
}

// Mover says who is asking, and what it can reach.
type Mover struct {
	Name string `json:"name" minLength:"1" maxLength:"255"`
	Host string `json:"host" maxLength:"255"`
	// Local names the volumes that are in its own file system.
	Local []string `json:"local_volumes,omitempty"`
	// Unreachable names those that it has lately failed to reach.
	Unreachable []string `json:"unreachable_volumes,omitempty"`
}

// Request asks for up to Max jobs.
type Request struct {
	Mover Mover `json:"mover"`
	Max   int   `json:"max" minimum:"1" maximum:"1024"`
	// Epoch is from the last Grant.
	Epoch uint64 `json:"epoch"`
}

// Grant answers a Request.
type Grant struct {
	Jobs []Job `json:"jobs"`
	// Lease is how long each job is the mover's without a heartbeat.
	Lease time.Duration `json:"lease_ns"`
	// Epoch changes when it is worth looking at the volumes again.
	Epoch uint64 `json:"epoch"`
}

// Job is one copy to make, or one pack.
type Job struct {
	// ID is the id of the object to create, and so is never reused.
	ID     uint64 `json:"id"`
	Path   string `json:"path"`
	From   Volume `json:"from"`
	Source uint64 `json:"source"`
	// In is set if the source is a member of a pack.
	In tiers.Extent `json:"in,omitzero" required:"false"`
	// Origin is set if it is a file in an adopted source.
	Origin   *Origin        `json:"origin,omitempty"`
	To       Volume         `json:"to"`
	Size     int64          `json:"size"`
	Checksum tiers.Checksum `json:"checksum"`
	// Patience is how long to wait for a volume that goes away, rather than give up what is done.
	Patience time.Duration `json:"patience_ns,omitempty"`
	// Allowances are its first on the volumes that have a bandwidth limit.
	Allowances []Allowance `json:"allowances,omitempty"`
	// Members are the files of a pack, all on From. Size is then their sum, and Path is a label.
	Members []Member `json:"members,omitempty"`
}

// MaxMembers is the most files in a pack.
const MaxMembers = 1024

// Member is a file to put in a pack.
type Member struct {
	// Path is not a string, because JSON would spoil one that is not UTF-8.
	Path     []byte         `json:"path"`
	Source   uint64         `json:"source"`
	In       tiers.Extent   `json:"in,omitzero" required:"false"`
	Origin   *Origin        `json:"origin,omitempty"`
	Size     int64          `json:"size"`
	Checksum tiers.Checksum `json:"checksum"`
	Mode     uint32         `json:"mode"`
	UID      uint32         `json:"uid"`
	GID      uint32         `json:"gid"`
	// Mtime is in Unix seconds.
	Mtime int64 `json:"mtime"`
}

// Allowance is leave for a job to read or write so many bytes on a volume that has a bandwidth
// limit. A mover asks for all that the job still needs, and the mds gives a slice.
type Allowance struct {
	Volume uint32 `json:"volume"`
	Bytes  int64  `json:"bytes" minimum:"1"`
	// Wait is the time from the answer until the bytes may be used.
	Wait time.Duration `json:"wait_ns,omitempty"`
}

// Heartbeat shows that a mover is alive.
type Heartbeat struct {
	Mover Mover      `json:"mover"`
	Jobs  []Progress `json:"jobs,omitempty" maxItems:"1024"`
	// Ask is for a job that has used up its allowance, and cannot wait for the next beat.
	Ask *Allowance `json:"ask,omitempty"`
	// Leaving is set in a mover's last. It ends the leases of any jobs that never reached it.
	Leaving bool `json:"leaving,omitempty"`
}

// Progress is how far a job has got.
type Progress struct {
	ID   uint64 `json:"id"`
	Done int64  `json:"bytes_done"`
}

// Orders answers a Heartbeat.
type Orders struct {
	// Stop lists the jobs whose copies are no longer wanted.
	Stop []Progress `json:"stop,omitempty"`
	// Allowance answers an Ask, unless some job is to stop.
	Allowance *Allowance `json:"allowance,omitempty"`
}

// Fault says what made a job fail. It is empty if none did.
type Fault string

// The faults.
const (
	// Damaged means that the source is missing, or has the wrong size or checksum.
	Damaged Fault = "damaged"
	Source  Fault = "source"
	Target  Fault = "target"
	Full    Fault = "full"
	// Stopped means that the mover gave up, through no fault of either volume.
	Stopped Fault = "stopped"
)

// Result is the outcome of a job.
type Result struct {
	ID       uint64         `json:"id"`
	Checksum tiers.Checksum `json:"checksum"`
	Fault    Fault          `json:"fault,omitempty" enum:"damaged,source,target,full,stopped"`
	Error    string         `json:"error,omitempty"`
	// Size is that of a pack, or zero if no member could be read. Members are in the job's order.
	Size    int64    `json:"size,omitempty"`
	Members []Packed `json:"members,omitempty" maxItems:"1024"`
}

// Packed is the outcome for one Member: where it is, or the fault of its source that left it out.
type Packed struct {
	Offset   int64          `json:"offset,omitempty"`
	Checksum tiers.Checksum `json:"checksum,omitempty"`
	Fault    Fault          `json:"fault,omitempty" enum:"damaged,source,stopped"`
	Error    string         `json:"error,omitempty"`
}

// Verdict answers a Result.
type Verdict string

// The verdicts.
const (
	// Committed means that the copy is on record.
	Committed Verdict = "committed"
	// Refused means that it never was and never will be, so the mover may remove it.
	Refused Verdict = "refused"
	// Unknown means that the job ended too long ago to tell. The object is the mds's to remove.
	Unknown Verdict = "unknown"
)
