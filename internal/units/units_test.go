package units

import (
	"testing"
	"time"
)

func check[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil {
			t.Errorf("%q: got %v, want an error", text, got)
		}
	}
}

func TestSize(t *testing.T) {
	check(t, Size, map[string]int64{"10GB": 1e10, "10 GiB": 10 << 30, "1.5tb": 15e11, "4096": 4096, " 10\u00a0GiB\r": 10 << 30},
		"", "1,5TB", "-1GB", "GB", "9EiB", "10 GBs", "1e3")
}

func TestRate(t *testing.T) {
	check(t, Rate, map[string]int64{"2GB/s": 2e9, "2 GB / s": 2e9, "2000MB/S": 2e9, "2GBps": 2e9, "1 GiB/sec": 1 << 30, "2G/s": 2e9},
		"2GB", "16Gb/s", "16Gbps", "16 Gbit/s", "2gb/s", "0/s", "2GB/min", "/s")
}

func TestFormatDuration(t *testing.T) {
	for _, text := range []string{"30d", "36h", "90m", "61s", "1500ms", "0.25ms"} {
		if d, err := Duration(text); err != nil || FormatDuration(d) != text {
			t.Errorf("%s comes back as %s (%v)", text, FormatDuration(d), err)
		}
	}
}

func TestDuration(t *testing.T) {
	check(t, Duration, map[string]time.Duration{
		"0": 0, "30d": 30 * day, "36h": 36 * time.Hour, "1h 30m": 90 * time.Minute, "1.5 Days": 36 * time.Hour, "2w": 14 * day,
		".5h": 30 * time.Minute, " 10\u00a0min\r": 10 * time.Minute,
	}, "", "30", "-5s", "1M", "1h30", "1y", "99999999999999d", "1,5h")
}

func TestNines(t *testing.T) {
	check(t, Nines, map[string]float64{"6": 6, "4.5": 4.5, "11 Nines": 11}, "0", "0.999999", "99.999", "99.9%", "NaN", "six")
}
