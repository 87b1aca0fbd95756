// Package units parses sizes, durations and nines as people write them.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Size parses a number of bytes: 10GB is decimal, 10 GiB binary.
func Size(text string) (int64, error) {
	if strings.Contains(text, ",") {
		return 0, fmt.Errorf("the comma in %q is ambiguous; write a size such as 1500GB or 1.5TB", text)
	}
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || size > math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a size; write one such as 500GB or 2TiB, below 8EiB", text)
	}
	return int64(size), nil
}

var perSecond = regexp.MustCompile(`(?i)^(.*?)(?:\s*/\s*(?:s|sec|second)|ps)$`)

// Rate parses bytes per second, such as 2GB/s or 500 MBps.
func Rate(text string) (int64, error) {
	if m := perSecond.FindStringSubmatch(text); m != nil {
		if amount := strings.TrimSuffix(m[1], "it"); strings.HasSuffix(amount, "b") {
			return 0, fmt.Errorf("%q reads as bits; write bytes per second with a capital B, such as 2GB/s, which is 16Gb/s", text)
		}
		if rate, err := Size(m[1]); err == nil && rate > 0 {
			return rate, nil
		}
	}
	return 0, fmt.Errorf("%q is not a speed; write bytes per second, such as 500MB/s or 2GB/s", text)
}

// Percent parses a whole percentage, such as 85%.
func Percent(text string) (int, error) {
	number, ok := strings.CutSuffix(text, "%")
	if percent, err := strconv.Atoi(strings.TrimSpace(number)); ok && err == nil && percent >= 1 && percent <= 100 {
		return percent, nil
	}
	return 0, fmt.Errorf("%q is not a percentage; write a whole one from 1%% to 100%%, such as 85%%", text)
}

const day = 24 * time.Hour

var (
	durationTerm  = regexp.MustCompile(`^(\d*\.?\d+)[\s\pZ]*([A-Za-z]+)[\s\pZ]*`)
	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
)

// Duration parses 90s, 36h, 30d, 1h30m or 2 weeks. Only 0 needs no unit.
func Duration(text string) (time.Duration, error) {
	if strings.TrimSpace(text) == "0" {
		return 0, nil
	}
	var total float64
	for rest := strings.TrimSpace(text); ; {
		m := durationTerm.FindStringSubmatch(rest)
		if m == nil || durationUnits[strings.ToLower(m[2])] == 0 {
			return 0, fmt.Errorf("%q is not a duration; write a number with a unit, such as 30s, 10m, 36h or 30d", text)
		}
		if m[2] == "M" {
			return 0, fmt.Errorf("%q could be minutes or months; write m for minutes, or count days (30d)", text)
		}
		count, err := strconv.ParseFloat(m[1], 64)
		total += count * float64(durationUnits[strings.ToLower(m[2])])
		if err != nil || total > float64(36500*day) {
			return 0, fmt.Errorf("%q is longer than the limit of 100 years", text)
		}
		if rest = rest[len(m[0]):]; rest == "" {
			return time.Duration(math.Round(total)), nil
		}
	}
}

// FormatDuration writes a duration in the largest unit that Duration reads it back from exactly.
func FormatDuration(d time.Duration) string {
	for _, name := range []string{"d", "h", "m", "s"} {
		if unit := durationUnits[name]; d%unit == 0 {
			return fmt.Sprint(int64(d/unit), name)
		}
	}
	return strconv.FormatFloat(float64(d)/float64(time.Millisecond), 'f', -1, 64) + "ms"
}

// Nines parses a count of nines: 6 stands for 99.9999%.
func Nines(text string) (float64, error) {
	const most = 30
	nines, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(strings.ToLower(text), "nines")), 64)
	if err == nil && nines >= 1 && nines <= most {
		return nines, nil
	}
	return 0, fmt.Errorf("expected a count of nines from 1 to %d, not %q; write 6 for 99.9999%%", most, text)
}
