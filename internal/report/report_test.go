package report

import (
	"testing"
	"time"
)

func TestDateAlwaysFitsJSON(t *testing.T) {
	east := time.FixedZone("", 5*3600)
	for given, want := range map[time.Time]string{
		time.Unix(1e9, 5).UTC():                  "2001-09-09T01:46:40.000000005Z",
		time.Unix(1<<40, 0):                      "9999-12-31T23:59:59Z",
		time.Unix(-1<<40, 0):                     "0000-01-01T00:00:00Z",
		time.Date(10000, 1, 1, 1, 0, 0, 0, east): "9999-12-31T23:59:59Z",
	} {
		if got, err := Date(given).MarshalText(); string(got) != want {
			t.Errorf("%v gives %s, %v; want %s", given, got, err, want)
		}
	}
}
