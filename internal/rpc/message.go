// Package rpc speaks ONC RPC (RFC 5531) over TCP.
//
// A Conn is symmetric: either end may call while it serves the other's calls, which is what the
// NFSv4.1 back channel needs. Calls in both directions run concurrently.
package rpc

import (
	"fmt"

	"github.com/terracefs/terrace/internal/xdr"
)

const (
	rpcVersion = 2

	msgCall  = 0
	msgReply = 1

	replyAccepted = 0
	replyDenied   = 1

	deniedVersion = 0
	deniedAuth    = 1

	authBadCred = 1

	maxAuthBody = 400
	maxMachine  = 255
	maxGroups   = 16
)

// Flavor is a kind of authentication.
type Flavor uint32

// The flavors that Terrace accepts.
const (
	AuthNone Flavor = 0
	AuthSys  Flavor = 1
)

// Cred says who a caller claims to be. Only AuthSys uses the fields after Flavor.
type Cred struct {
	Flavor   Flavor
	UID, GID uint32
	Groups   []uint32
	Machine  string
}

// ReadAuthSys decodes authsys_parms (RFC 5531, appendix A).
func ReadAuthSys(r *xdr.Reader) Cred {
	c := Cred{Flavor: AuthSys}
	r.Uint32() // stamp
	c.Machine = r.String(maxMachine)
	c.UID, c.GID = r.Uint32(), r.Uint32()
	if n := r.Count(maxGroups); n > 0 {
		c.Groups = make([]uint32, n)
		for i := range c.Groups {
			c.Groups[i] = r.Uint32()
		}
	}
	return c
}

// WriteAuthSys encodes authsys_parms.
func WriteAuthSys(w *xdr.Writer, c Cred) {
	w.Uint32(0)
	w.String(c.Machine)
	w.Uint32(c.UID)
	w.Uint32(c.GID)
	groups := c.Groups[:min(len(c.Groups), maxGroups)]
	w.Uint32(uint32(len(groups)))
	for _, g := range groups {
		w.Uint32(g)
	}
}

// readAuth decodes a call's credential and verifier. It reports whether Terrace accepts them.
func readAuth(r *xdr.Reader) (Cred, bool) {
	flavor, body := Flavor(r.Uint32()), xdr.NewReader(r.Opaque(maxAuthBody))
	r.Uint32()
	r.Opaque(maxAuthBody)
	if flavor != AuthSys {
		return Cred{}, flavor == AuthNone && r.Err() == nil
	}
	cred := ReadAuthSys(body)
	return cred, body.Err() == nil && r.Err() == nil
}

func writeAuth(w *xdr.Writer, c Cred) {
	w.Uint32(uint32(c.Flavor))
	w.Nested(func() {
		if c.Flavor == AuthSys {
			WriteAuthSys(w, c)
		}
	})
	w.Uint64(0) // an empty AUTH_NONE verifier
}

// Status is the outcome of a call at the RPC level (accept_stat).
type Status uint32

// With ProgramMismatch, a handler writes the lowest and highest version as its result.
const (
	Success Status = iota
	ProgramUnavailable
	ProgramMismatch
	ProcedureUnavailable
	GarbageArguments
	SystemError
)

// RefusedError reports a call that the peer answered without running it.
type RefusedError struct {
	Denied bool   // the RPC version or the credential was rejected
	Status Status // otherwise, why
}

func (e *RefusedError) Error() string {
	reasons := [...]string{
		ProgramUnavailable:   "program not served on this port",
		ProgramMismatch:      "program version not served",
		ProcedureUnavailable: "procedure not served",
		GarbageArguments:     "arguments not understood",
		SystemError:          "server error",
	}
	switch {
	case e.Denied:
		return "rpc: credentials refused"
	case int(e.Status) < len(reasons):
		return "rpc: " + reasons[e.Status]
	}
	return fmt.Sprintf("rpc: status %d", e.Status)
}

// readReplyHeader consumes what lies between a reply's message type and its results.
func readReplyHeader(r *xdr.Reader) error {
	if r.Enum(replyDenied) == replyDenied {
		return &RefusedError{Denied: true}
	}
	r.Uint32()
	r.Opaque(maxAuthBody)
	if status := Status(r.Uint32()); status != Success {
		return &RefusedError{Status: status}
	}
	return r.Err()
}
