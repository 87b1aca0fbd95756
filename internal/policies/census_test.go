package policies

import (
	"errors"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
)

func TestOnlyALargeBacklogIsCountedSeldom(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var c census
		for i, step := range []struct {
			after         time.Duration
			overdue, want int64
			err           error
		}{
			{overdue: smallBacklog, want: smallBacklog},
			{overdue: 2 * smallBacklog, want: 2 * smallBacklog, err: errInjected},
			{overdue: smallBacklog + 1, want: smallBacklog + 1},
			{after: (censusRest - 1) * time.Second, overdue: 7, want: smallBacklog + 1},
			{after: time.Second, overdue: 7, want: 7},
			{overdue: 0, want: 0},
		} {
			time.Sleep(step.after)
			got, err := c.take(func() (backlogCounts, error) {
				time.Sleep(time.Second)
				return backlogCounts{overdue: step.overdue}, step.err
			})
			if got.overdue != step.want || !errors.Is(err, step.err) {
				t.Fatalf("step %d: %d are overdue, not %d (%v)", i, got.overdue, step.want, err)
			}
		}
	})
}
