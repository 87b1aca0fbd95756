package s3gateway

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/namespace"
)

const (
	// maxUploads and maxHeldParts bound the memory that one access key's unfinished uploads take.
	maxUploads   = 10_000
	maxHeldParts = 200_000
	// abandonAfter is how long an upload may go without a call.
	abandonAfter = 24 * time.Hour
)

// upload is a multipart upload. Its parts are drafts, which a restart deletes.
type upload struct {
	id, key   string
	share     namespace.ShareID
	owner     *account
	began     time.Time
	labels    labels
	algorithm string

	// The rest is under the lock of uploads.
	parts map[int]part
	used  time.Time
	// completing is set while the parts are being joined, and so must stay as they are.
	completing bool
}

type part struct {
	*draft
	number   int
	etag     string
	checksum checksum
	sent     time.Time
}

// uploads are those under way. Each is known only to the access key that began it.
type uploads struct {
	mu   sync.Mutex
	byID map[string]*upload
}

var (
	errNoSuchUpload = noSuchUpload.because("no such upload is under way; it is complete, aborted or abandoned, or the server has restarted")
	errCompleting   = operationAborted.because("the upload is being completed")
)

func (us *uploads) begin(u *upload) error {
	us.mu.Lock()
	defer us.mu.Unlock()
	if u.owner.uploads >= maxUploads {
		return slowDown.because("the access key has %d unfinished uploads; complete or abort some", maxUploads)
	}
	u.began = time.Now()
	u.id, u.used, u.parts = fmt.Sprintf("%016x%s", u.began.UnixNano(), rand.Text()), u.began, map[int]part{}
	us.byID[u.id] = u
	u.owner.uploads++
	return nil
}

// with calls fn under the lock, with the upload that a request names.
func (us *uploads) with(r *request, fn func(*upload) error) error {
	us.mu.Lock()
	defer us.mu.Unlock()
	u := us.byID[r.query.Get("uploadId")]
	switch {
	case u == nil || u.owner != r.account || u.share != r.bucket.id || u.key != r.key:
		return errNoSuchUpload
	case u.completing:
		return errCompleting
	}
	u.used = time.Now()
	return fn(u)
}

// add gives a part to an upload, in place of any of its number. Its draft is no longer the caller's.
func (us *uploads) add(r *request, p part) error {
	surplus := p.draft
	err := us.with(r, func(u *upload) error {
		if u.parts[p.number].draft == nil {
			if u.owner.parts >= maxHeldParts {
				return slowDown.because("the access key's unfinished uploads have %d parts; complete or abort some", maxHeldParts)
			}
			u.owner.parts++
		}
		surplus, u.parts[p.number] = u.parts[p.number].draft, p
		return nil
	})
	if surplus != nil {
		surplus.Discard()
	}
	return err
}

// forget takes an upload off the list. The caller has the lock, and discards the upload without it.
func (us *uploads) forget(u *upload) {
	delete(us.byID, u.id)
	u.owner.uploads--
	u.owner.parts -= len(u.parts)
}

// settle ends an attempt to complete an upload. After a failure the client may try again.
func (us *uploads) settle(u *upload, complete bool) {
	us.mu.Lock()
	defer us.mu.Unlock()
	if u.completing, u.used = false, time.Now(); complete {
		us.forget(u)
	}
}

// abandon discards the uploads that have had no call since a time.
func (us *uploads) abandon(since time.Time) {
	var idle []*upload
	us.mu.Lock()
	for _, u := range us.byID {
		if !u.completing && u.used.Before(since) {
			us.forget(u)
			idle = append(idle, u)
		}
	}
	us.mu.Unlock()
	for _, u := range idle {
		u.discard()
	}
}

// of lists the uploads of a request's access key in its bucket.
func (us *uploads) of(r *request) []*upload {
	us.mu.Lock()
	defer us.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(us.byID)), func(u *upload) bool {
		return u.owner != r.account || u.share != r.bucket.id
	})
}

// discard removes the parts of an upload that has been forgotten, several in each sync.
func (u *upload) discard() {
	var group errgroup.Group
	group.SetLimit(64)
	for _, p := range u.parts {
		group.Go(func() error {
			p.Discard()
			return nil
		})
	}
	_ = group.Wait() // none fails
}
