package nfs

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/terracefs/terrace/internal/namespace"
)

// statusWord is what a status file says. Zero is no word. The values are in handles.
type statusWord uint8

const firstWord statusWord = 1

var statusTexts = [...]string{firstWord: "writing\n", "complete\n", "safe\n", "lost\n"}

func (w statusWord) text() string { return statusTexts[w] }

const maxRememberedWords = 4096

// statusWords asks the Steward about folders, one question at a time for each.
type statusWords struct {
	steward Steward

	mu         sync.Mutex
	latest     map[namespace.ID]*inquiry // of the folders that have one under way
	remembered map[namespace.ID]statusWord
}

// inquiry is one question, whose answer goes to all who came before it began.
type inquiry struct {
	begun bool // statusWords.mu guards it
	done  chan struct{}
	word  statusWord
	err   error
}

func newStatusWords(steward Steward) *statusWords {
	return &statusWords{steward: steward, latest: make(map[namespace.ID]*inquiry), remembered: make(map[namespace.ID]statusWord)}
}

// last returns a folder's status as it was last found.
func (s *statusWords) last(ctx context.Context, folder namespace.ID) (statusWord, error) {
	s.mu.Lock()
	word := s.remembered[folder]
	s.mu.Unlock()
	if word != 0 {
		return word, nil
	}
	return s.current(ctx, folder)
}

// current returns a folder's status as found by an inquiry that began after the call did. An earlier
// one could miss what the caller has just written.
func (s *statusWords) current(ctx context.Context, folder namespace.ID) (statusWord, error) {
	s.mu.Lock()
	ahead := s.latest[folder]
	if ahead != nil && !ahead.begun {
		s.mu.Unlock()
		<-ahead.done
		return ahead.word, ahead.err
	}
	q := &inquiry{done: make(chan struct{})}
	s.latest[folder] = q
	s.mu.Unlock()

	if ahead != nil {
		<-ahead.done
	}
	s.mu.Lock()
	q.begun = true
	s.mu.Unlock()
	q.word, q.err = s.ask(ctx, folder)
	s.finish(folder, q)
	return q.word, q.err
}

func (s *statusWords) ask(ctx context.Context, folder namespace.ID) (statusWord, error) {
	text, err := s.steward.FolderStatus(ctx, folder)
	if err != nil {
		return 0, err
	}
	i := slices.Index(statusTexts[:], text+"\n")
	if i < 0 {
		return 0, fmt.Errorf("%q is not the status of a folder", text)
	}
	return statusWord(i), nil
}

func (s *statusWords) finish(folder namespace.ID, q *inquiry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest[folder] == q {
		delete(s.latest, folder)
	}
	if len(s.remembered) == maxRememberedWords {
		clear(s.remembered)
	}
	s.remembered[folder] = q.word
	close(q.done)
}
