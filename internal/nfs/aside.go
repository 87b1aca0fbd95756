package nfs

import (
	"strings"
	"sync"

	"github.com/terracefs/terrace/internal/namespace"
)

const maxAsides = 4096

// asides recognises a rename over a file that is open on the renaming host. Linux sends that as two:
// the old file to a name that starts with ".nfs", and then the new one to the vacated name. Rule 5
// must hold for it all the same.
type asides struct {
	mu      sync.Mutex
	vacated map[namespace.Place]namespace.ID
}

func (a *asides) renamed(tx *namespace.Tx, from, to namespace.Place, moved namespace.ID) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old, ok := a.vacated[to]; ok {
		delete(a.vacated, to)
		return tx.Succeed(old, moved)
	}
	if from.Dir == to.Dir && strings.HasPrefix(to.Name, ".nfs") {
		if a.vacated == nil || len(a.vacated) == maxAsides { // most were plain deletions
			a.vacated = make(map[namespace.Place]namespace.ID)
		}
		a.vacated[from] = moved
	}
	return nil
}
