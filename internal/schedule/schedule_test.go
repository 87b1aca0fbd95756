package schedule

import (
	"strings"
	"testing"
	"time"
)

func TestNextIsInUTC(t *testing.T) {
	thursdayNoon := time.Date(2026, 1, 1, 17, 30, 0, 0, time.FixedZone("east", 5*3600+1800))
	for line, want := range map[string]string{
		"0 2 * * *":    "2026-01-02T02:00:00Z",
		"@Hourly":      "2026-01-01T13:00:00Z",
		"0  0 * * 7":   "2026-01-04T00:00:00Z",
		"0 0 * * 6-7":  "2026-01-03T00:00:00Z",
		"0 0 29 feb *": "2028-02-29T00:00:00Z",
		"@every 2d":    "2026-01-03T12:00:00Z",
	} {
		s, err := Parse(line)
		if err != nil {
			t.Errorf("%s: %v", line, err)
		} else if got := s.Next(thursdayNoon).Format(time.RFC3339); got != want {
			t.Errorf("%s: next is %s, want %s", line, got, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for line, want := range map[string]string{
		"TZ=UTC":       "schedules are in UTC",
		"0 0 30 2 *":   "never comes",
		"@every -5s":   "not a duration",
		"@every 0":     "at least 1s",
		"hourly":       "@hourly",
		"":             "five fields",
		"0 0 2 * * *":  "five fields",
		"0 25 * * *":   "above maximum",
		"0 0 * * ,":    "not a schedule",
		", * * * *":    "not a schedule",
		"*/0 * * * * ": "positive",
	} {
		if _, err := Parse(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}
