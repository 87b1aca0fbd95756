// Package history keeps the last changes that admins made, in the metadata.
package history

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/report"
)

// The entries are in a ring of settings, so that a start reads few and a change writes little.
// When the newest page is begun, the other 20 still hold the last 1,000 entries.
const (
	pages    = 21
	pageSize = 50

	maxWord   = 128
	maxDetail = 1024
)

// The outcomes of an entry.
const (
	done    = "done"
	failed  = "failed"
	unknown = "unknown"
)

// Store keeps settings, as a namespace does.
type Store interface {
	Setting(name string) ([]byte, error)
	SetSetting(name string, value []byte) error
}

// Book is the history. It logs each entry too. One that it cannot store does not stop the change, which
// may be the cure for a full disk.
type Book struct {
	store Store
	log   *slog.Logger

	mu    sync.Mutex
	pages [pages][]report.Event
	last  int64
}

func setting(page int64) string { return fmt.Sprintf("history/%02d", page) }

func pageOf(number int64) int64 { return (number - 1) / pageSize % pages }

// Open reads the history.
func Open(store Store, log *slog.Logger) (*Book, error) {
	b := &Book{store: store, log: log}
	for page := range int64(pages) {
		value, err := store.Setting(setting(page))
		if err != nil {
			return nil, err
		}
		if value != nil && json.Unmarshal(value, &b.pages[page]) != nil {
			log.Warn("a part of the history of changes is damaged, and is left out", "setting", setting(page))
			b.pages[page] = nil
		}
		for _, e := range b.pages[page] {
			b.last = max(b.last, e.Number)
		}
	}
	return b, nil
}

// Begin stores an entry before its change is made, so that no crash can hide the change. The function that it
// returns adds the outcome, and to the detail.
func (b *Book) Begin(e report.Event) (end func(detail string, err error)) {
	e.Outcome = unknown
	e = b.add(e)
	return func(detail string, err error) {
		e = conclude(e, detail, err)
		b.mu.Lock()
		defer b.mu.Unlock()
		page := b.pages[pageOf(e.Number)]
		if i := slices.IndexFunc(page, func(old report.Event) bool { return old.Number == e.Number }); i >= 0 {
			page[i] = e
			b.save(e.Number)
		}
		b.announce(e)
	}
}

// Note stores what the server has done by itself.
func (b *Book) Note(action, detail string, err error) {
	b.announce(b.add(conclude(report.Event{Action: action}, detail, err)))
}

func conclude(e report.Event, detail string, err error) report.Event {
	if e.Outcome = done; err != nil {
		e.Outcome, detail = failed, err.Error()
	}
	if e.Detail != "" && detail != "" {
		e.Detail += ": "
	}
	e.Detail = clip(e.Detail+detail, maxDetail)
	return e
}

func (b *Book) add(e report.Event) report.Event {
	e.User, e.For, e.Detail = clip(e.User, maxWord), clip(e.For, maxWord), clip(e.Detail, maxDetail)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last++
	e.Number, e.Time = b.last, time.Now().UTC()
	page := &b.pages[pageOf(e.Number)]
	if (e.Number-1)%pageSize == 0 {
		*page = nil
	}
	*page = append(*page, e)
	b.save(e.Number)
	return e
}

func (b *Book) save(number int64) {
	value, err := json.Marshal(b.pages[pageOf(number)])
	if err == nil {
		err = b.store.SetSetting(setting(pageOf(number)), value)
	}
	if err != nil {
		b.log.Error("cannot store the history of changes", "number", number, "error", err)
	}
}

func (b *Book) announce(e report.Event) {
	b.log.Info("history", "number", e.Number, "action", e.Action, "detail", e.Detail, "outcome", e.Outcome,
		"role", e.Role, "user", e.User, "address", e.Address, "forwarded_for", e.For)
}

// token matches one that a caller has sent in the wrong place.
var token = regexp.MustCompile(`terrace-[a-z-]+-[A-Z2-7]{32}`)

func clip(text string, limit int) string {
	text = token.ReplaceAllString(text, "(a token)")
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}

// Last returns up to n of the newest entries, oldest first.
func (b *Book) Last(n int) []report.Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := []report.Event{}
	for i := range int64(pages) {
		all = append(all, b.pages[(pageOf(b.last)+1+i)%pages]...)
	}
	return all[max(0, len(all)-n):]
}
