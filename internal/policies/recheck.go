package policies

import (
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
)

// recheck has the loop evaluate a file. The caller holds mu.
func (q *queue) recheck(id namespace.ID, found *finding) {
	if found != nil || q.rechecks[id] == nil {
		q.rechecks[id] = found
	}
	nap.Wake(q.wake)
}

func (q *queue) recheckEach(ids []namespace.ID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, id := range ids {
		q.recheck(id, nil)
	}
}

func (q *queue) recheckAll() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for id := range q.byFile {
		q.recheck(id, nil)
	}
}

func (q *queue) takeRechecks(share namespace.ShareID, limit int) map[namespace.ID]*finding {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := make(map[namespace.ID]*finding)
	for id, found := range q.rechecks {
		if len(taken) == limit {
			break
		}
		if id.Share() == share {
			taken[id] = found
			delete(q.rechecks, id)
		}
	}
	return taken
}
