// Package access says who may call the REST API: the roles, the tokens that prove them, and how a
// caller keeps its own.
package access

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/report"
)

// Role is what a token proves, and what a route asks for. The zero Role is nobody's, and admits nobody.
type Role string

// The roles of tokens.
const (
	// Admin may do all that ReadOnly and Mover may.
	Admin Role = "admin"
	// ReadOnly changes nothing, and sees names and figures but no file's contents, backup or secret.
	ReadOnly Role = "read-only"
	// Mover does a mover's work, and nothing else.
	Mover Role = "mover"
	// Server is for servers that call each other. It may also do what ReadOnly may.
	Server Role = "server"
)

// What a route may ask for instead.
const (
	// Public needs no token.
	Public Role = "public"
	// Any needs a token of any role.
	Any Role = "any"
)

// issued are the roles whose tokens are given out.
var issued = []Role{Admin, ReadOnly, Mover}

// May reports whether a caller with this role may use a route that asks for least.
func (r Role) May(least Role) bool {
	switch least {
	case Public:
		return true
	case Any:
		return r == Server || slices.Contains(issued, r)
	case ReadOnly:
		return r == ReadOnly || r == Admin || r == Server
	case Mover:
		return r == Mover || r == Admin || r == Server // an mds has a mover inside it
	case Admin, Server:
		return r == least
	}
	return false
}

// ParseRole takes a role whose token is given out, as people write it.
func ParseRole(text string) (Role, error) {
	bare := strings.NewReplacer("-", "", "_", "")
	for _, role := range issued {
		if strings.EqualFold(bare.Replace(text), bare.Replace(string(role))) {
			return role, nil
		}
	}
	return "", report.BadInput("the role must be admin, read-only or mover") // the text may be a token
}

// File returns where a data folder has the role's token.
func (r Role) File(dir string) string { return filepath.Join(dir, string(r)+".token") }
