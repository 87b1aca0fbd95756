package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sys/unix"
)

const (
	barWidth = 24
	// lineGap keeps a log of long work short.
	lineGap = 5 * time.Second
)

// Progress shows how far long work has got: a bar on a terminal, and plain lines elsewhere.
type Progress struct {
	out io.Writer
	// columns is zero unless out is a terminal.
	columns int
	now     func() time.Time

	last  string
	shown time.Time
}

// NewProgress writes to out, which should be the standard error, so that the result stays apart.
func NewProgress(out io.Writer) *Progress {
	return &Progress{out: out, columns: Columns(out), now: time.Now}
}

// Columns returns the width of a terminal that takes escape codes, and zero for any other output.
func Columns(out io.Writer) int {
	if f, ok := out.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if size, err := unix.IoctlGetWinsize(int(f.Fd()), unix.TIOCGWINSZ); err == nil {
			return int(size.Col)
		}
	}
	return 0
}

// Update shows that done of total is done, and a text that may hold any bytes. A total of zero is unknown.
func (p *Progress) Update(done, total int64, text string) {
	line := strings.Map(printable, text)
	var part float64
	if total > 0 {
		part = min(max(float64(done)/float64(total), 0), 1)
		line = fmt.Sprintf("%3d%% %s", int(100*part), line)
	}
	switch {
	case line == p.last:
		return
	case p.columns > 0:
		p.draw(part, line)
	case p.last != "" && p.now().Sub(p.shown) < lineGap:
		return
	default:
		fmt.Fprintln(p.out, line)
	}
	p.last, p.shown = line, p.now()
}

// draw keeps short of the last column, because a line that wraps cannot be drawn over.
func (p *Progress) draw(part float64, text string) {
	full := int(part * barWidth)
	line := []rune("[" + strings.Repeat("#", full) + strings.Repeat("-", barWidth-full) + "] " + text)
	fmt.Fprintf(p.out, "\r%s\x1b[K", string(line[:min(len(line), p.columns-1)]))
}

// Done takes the bar away. Call it before printing anything else.
func (p *Progress) Done() {
	if p.columns > 0 && p.last != "" {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
	p.last = ""
}

func printable(r rune) rune {
	if unicode.IsControl(r) {
		return '?'
	}
	return r
}
