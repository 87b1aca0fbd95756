package state

import (
	"time"

	"github.com/terracefs/terrace/internal/namespace"
)

// commitAndReturn is how long a recall of a layout is held back after its delegation's return. Linux
// is then sending LAYOUTCOMMIT, and follows that with LAYOUTRETURN by itself.
const commitAndReturn = 250 * time.Millisecond

// unseenWriter returns a file's only write layout, if its holder has no open for writing. That client
// works under a delegation, or just did: no CLOSE, and no LAYOUTCOMMIT before it, marks its last write.
func (t *Table) unseenWriter(id namespace.ID) (writer *layout) {
	f := t.files[id]
	if f == nil {
		return nil
	}
	for _, l := range f.layouts {
		if !l.Write {
			continue
		}
		if writer != nil || f.openForWriting(l.client) {
			return nil
		}
		writer = l
	}
	return writer
}

// UnseenWriter reports whether a file is written by a client whose close the server does not see,
// and since when.
func (t *Table) UnseenWriter(id namespace.ID) (since time.Time, unseen bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.unseenWriter(id); l != nil {
		return l.writable, true
	}
	return since, false
}
