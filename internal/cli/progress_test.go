package cli

import (
	"strings"
	"testing"
	"time"
)

func TestProgressInALogIsAFewPlainLines(t *testing.T) {
	var out strings.Builder
	var now time.Time
	p := NewProgress(&out)
	p.now = func() time.Time { return now }
	p.Update(0, 0, "a\x1b[2J\nb")
	p.Update(1, 4, "too soon")
	for range 2 {
		now = now.Add(lineGap)
		p.Update(2, 4, "half")
	}
	p.Done()
	if want := "a?[2J?b\n 50% half\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestProgressOnATerminalIsOneLineThatFits(t *testing.T) {
	var out strings.Builder
	p := NewProgress(&out)
	p.columns = 37
	p.Update(2, 4, "half of it")
	p.Update(9, 4, "all")
	p.Done()
	want := "\r[############------------]  50% half\x1b[K\r[########################] 100% all\x1b[K\r\x1b[K"
	if out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
