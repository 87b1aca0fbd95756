// Package schedule parses cron lines. All times are UTC, where no hour is skipped or repeated.
package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/terracefs/terrace/internal/units"
)

// Schedule says when something runs.
type Schedule struct {
	line  string
	times cron.Schedule
}

const forms = `write five fields such as "0 2 * * *", or @hourly, @daily, @weekly, @monthly or "@every 6h"`

// Parse reads five cron fields, a name such as @daily, or @every DURATION.
func Parse(line string) (*Schedule, error) {
	fields := strings.Fields(strings.ToLower(line))
	times, err := parse(fields)
	if err != nil {
		return nil, fmt.Errorf("%q is not a schedule: %w", line, err)
	}
	s := &Schedule{line: strings.Join(fields, " "), times: times}
	// The library looks five years ahead, which from here includes a leap day.
	if s.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, fmt.Errorf("%q never comes; check the day and the month", line)
	}
	return s, nil
}

func parse(fields []string) (cron.Schedule, error) {
	line := strings.Join(fields, " ")
	switch {
	case strings.Contains(line, "tz="):
		return nil, fmt.Errorf("schedules are in UTC; remove the time zone and %s", forms)
	case len(fields) > 1 && fields[0] == "@every":
		return parseEvery(strings.Join(fields[1:], " "))
	case slices.ContainsFunc(fields, func(field string) bool { return strings.Trim(field, ",") == "" }):
		// The library takes it for an empty set, and searches five years for a match.
		return nil, fmt.Errorf("a field holds only commas; %s", forms)
	case len(fields) == 5:
		line = strings.Join(fields[:4], " ") + " " + sundayAsZero(fields[4])
	}
	times, err := cron.ParseStandard(line)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, forms)
	}
	return times, nil
}

func parseEvery(text string) (cron.Schedule, error) {
	period, err := units.Duration(text)
	if err != nil {
		return nil, err
	}
	if period < time.Second {
		return nil, fmt.Errorf("the period must be at least 1s, not %s", period)
	}
	return cron.Every(period), nil
}

// sundayAsZero rewrites weekday 7, which crontab accepts and the library does not.
func sundayAsZero(field string) string {
	days := strings.Split(field, ",")
	for i, day := range days {
		if day == "7" || day == "7-7" {
			days[i] = "0"
		} else if from, ok := strings.CutSuffix(day, "-7"); ok {
			days[i] = from + "-6,0"
		}
	}
	return strings.Join(days, ",")
}

// Next returns the first run after t, in UTC. Given the last run, it tells of one that was missed.
func (s *Schedule) Next(t time.Time) time.Time {
	// A line without a zone is read in the zone of the time that it is asked about.
	return s.times.Next(t.UTC())
}

// String returns the cron line.
func (s *Schedule) String() string { return s.line }
