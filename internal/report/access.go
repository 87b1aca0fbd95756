package report

import "time"

// Bearer is what a token proves.
type Bearer struct {
	Role string `json:"role" enum:"admin,read-only,mover,server"`
}

// Token describes a role's token.
type Token struct {
	Role    string    `json:"role" enum:"admin,read-only,mover"`
	Rotated time.Time `json:"rotated,omitzero" required:"false"`
	// OldUntil is absent if only the present token is accepted.
	OldUntil time.Time `json:"old_until,omitzero" required:"false" doc:"Until when earlier tokens are accepted too"`
	OldUsed  time.Time `json:"old_used,omitzero" required:"false" doc:"When this server, since it started, last accepted one of those"`
	Token    string    `json:"token,omitempty" doc:"Only in the answer to a rotation"`
	Warnings []string  `json:"warnings,omitempty"`
}

// Event is an entry in the history of changes.
type Event struct {
	Number  int64     `json:"number" doc:"Counts from 1, so that a reader sees what it has missed"`
	Time    time.Time `json:"time"`
	Role    string    `json:"role,omitempty" doc:"Absent for what a server did at a start or a signal"`
	Address string    `json:"address,omitempty"`
	For     string    `json:"forwarded_for,omitempty" doc:"The first caller's address, as claimed by whoever passed the request on"`
	User    string    `json:"user,omitempty" doc:"As the caller claims"`
	Action  string    `json:"action"`
	Detail  string    `json:"detail,omitempty"`
	Outcome string    `json:"outcome" enum:"done,failed,unknown" doc:"Unknown while it is under way, or if the server died meanwhile"`
}
