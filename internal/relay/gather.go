package relay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

// glance bounds the questions that a group answers from memory. A frozen mds still accepts connections.
const glance = 5 * time.Second

// reply is one group's response, held whole.
type reply struct {
	group  report.Group
	code   int
	header http.Header
	body   bytes.Buffer
}

func (r *reply) Header() http.Header         { return r.header }
func (r *reply) WriteHeader(code int)        { r.code = code }
func (r *reply) Write(p []byte) (int, error) { return r.body.Write(p) }

// err is nil if the group did what was asked.
func (r *reply) err() error {
	if r.code == http.StatusOK {
		return nil
	}
	var p huma.ErrorModel
	_ = json.Unmarshal(r.body.Bytes(), &p) // without one, the status speaks
	if r.code == http.StatusServiceUnavailable && p.Detail != "" {
		return errors.New(p.Detail)
	}
	return fmt.Errorf("group %s: %s", r.group.Name, cmp.Or(p.Detail, http.StatusText(r.code)))
}

func (r *reply) send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", r.header.Get("Content-Type"))
	w.WriteHeader(r.code)
	_, _ = r.body.WriteTo(w) // the caller has gone
}

// merger says how a route's answers become one.
type merger struct {
	// patience is zero for work that takes as long as there are files.
	patience time.Duration
	// named is for a route about a name, which the groups that do not know it refuse.
	named bool
	merge func([]*reply) ([]byte, error)
}

func (rl Relay) gather(w http.ResponseWriter, r *http.Request, groups []report.Group, m merger) {
	body, ok := readBody(w, r)
	if !ok {
		return
	}
	replies := make([]*reply, len(groups))
	var asking sync.WaitGroup
	for i, g := range groups {
		asking.Go(func() { replies[i] = rl.ask(r, body, g, m.patience) })
	}
	asking.Wait()

	var kept []*reply
	for _, reply := range replies {
		refused := reply.code/100 == 4
		if m.named && reply.code == http.StatusBadRequest {
			continue
		}
		if refused && reply.group.Here { // the caller's mistake, and so the same everywhere
			reply.send(w)
			return
		}
		kept = append(kept, reply)
	}
	if len(kept) == 0 {
		replies[0].send(w)
		return
	}
	merged, err := m.merge(kept)
	if err != nil {
		api.Refuse(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(merged, '\n')) // the caller has gone
}

func (rl Relay) ask(r *http.Request, body []byte, g report.Group, patience time.Duration) *reply {
	// Under a server's context, the proxy panics at a body that is cut short. Here that is one group's failure.
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), http.ServerContextKey, nil))
	defer cancel()
	if patience > 0 && !g.Here {
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	r = r.Clone(ctx)
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	r.Header.Del("Accept-Encoding")
	answer := &reply{group: g, code: http.StatusOK, header: http.Header{}}
	rl.pass(answer, r, g)
	return answer
}

// answer is what one group said, or why it did not.
type answer[T any] struct {
	group report.Group
	value T
	err   error
}

// despiteFailures merges the answers of a route that can say which groups are missing.
func despiteFailures[T any](merge func([]answer[T]) (T, error)) func([]*reply) ([]byte, error) {
	return func(replies []*reply) ([]byte, error) {
		answers := make([]answer[T], len(replies))
		for i, r := range replies {
			a := &answers[i]
			if a.group, a.err = r.group, r.err(); a.err != nil {
				continue
			}
			if err := json.Unmarshal(r.body.Bytes(), &a.value); err != nil {
				a.err = fmt.Errorf("reading the answer of group %s: %w", r.group.Name, err)
			}
		}
		merged, err := merge(answers)
		if err != nil {
			return nil, err
		}
		return json.Marshal(merged)
	}
}

// ofAll folds the answers of a route that needs every group's.
func ofAll[T any](add func(sum, more T) T) func([]*reply) ([]byte, error) {
	return despiteFailures(func(answers []answer[T]) (T, error) {
		sum, err := answers[0].value, answers[0].err
		for _, a := range answers[1:] {
			sum, err = add(sum, a.value), errors.Join(err, a.err)
		}
		return sum, err
	})
}
