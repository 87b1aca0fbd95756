package policies

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
)

// volumeTimeout bounds one small request to a volume.
const volumeTimeout = 30 * time.Second

// check is a look at the copies that will stay, before others go.
type check struct {
	file    namespace.ID
	version uint64
	size    int64
	path    string
	copies  []namespace.Copy
}

// finding is the outcome of a check. It holds only while the file is sealed at that version.
type finding struct {
	version        uint64
	sound, damaged []uint64
}

func (f *finding) doubts(c namespace.Copy) bool { return !slices.Contains(f.sound, c.Object) }

func object(c namespace.Copy) tiers.Object { return stored.Object(c) }

// startCheck shares a survey with the other checks of its batch.
func (e *Engine) startCheck(c *check, survey *stored.Survey) {
	e.queue.beginCheck(c.file)
	e.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, volumeTimeout)
		defer cancel()
		found := &finding{version: c.version}
		var failure error
		for _, stays := range c.copies {
			m := e.member(stays.Volume)
			switch info, err := survey.Stat(ctx, m.Volume, object(stays)); {
			case err == nil && info.Size == c.size:
				found.sound = append(found.sound, stays.Object)
			case err == nil, errors.Is(err, tiers.ErrNotFound):
				found.damaged = append(found.damaged, stays.Object)
			default:
				failure = err
				m.Suspect()
			}
		}
		e.queue.endCheck(c, found, failure)
	})
}

// recalls tells clients of changed copies without anyone waiting for them. That is only a courtesy:
// the collector recalls a file itself before it deletes an object.
type recalls struct {
	Recaller

	mu sync.Mutex
	// again has the files that are being recalled, and says whether each has changed since.
	again map[namespace.ID]bool
}

const maxRecalls = 4096

func (e *Engine) recallSoon(id namespace.ID) {
	r := &e.recalls
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.again == nil {
		r.again = make(map[namespace.ID]bool)
	}
	_, running := r.again[id]
	if !running && len(r.again) == maxRecalls {
		return
	}
	if r.again[id] = running; running {
		return
	}
	e.spawn(func(ctx context.Context) {
		for more := true; more; more = r.ended(id) {
			if err := r.Recall(ctx, id); err != nil && ctx.Err() == nil {
				e.log.Debug("recall failed", "inode", id.Serial(), "error", err)
			}
		}
	})
}

// ended reports whether the file must be recalled once more.
func (r *recalls) ended(id namespace.ID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	again := r.again[id]
	if r.again[id] = false; !again {
		delete(r.again, id)
	}
	return again
}

func (q *queue) beginCheck(id namespace.ID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.checking[id] = true
}

func (q *queue) endCheck(c *check, found *finding, failure error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.checking, c.file)
	if failure != nil {
		q.setBack(c.file, c.version, c.path, "cannot check a copy: "+failure.Error(), 0)
	}
	q.recheck(c.file, found)
}
