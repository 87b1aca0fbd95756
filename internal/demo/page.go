package demo

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/terracefs/terrace/internal/cli"
)

const indent = "   "

// page lays the story out. After a failed write it writes no more, and err says why.
type page struct {
	out      io.Writer
	bold     bool
	headings int
	err      error
}

func newPage(out io.Writer) *page { return &page{out: out, bold: cli.Columns(out) > 0} }

func (p *page) print(text string) {
	if p.err == nil {
		_, p.err = io.WriteString(p.out, text)
	}
}

func (p *page) heading(format string, args ...any) {
	p.headings++
	text := fmt.Sprintf("%d. %s", p.headings, fmt.Sprintf(format, args...))
	if p.bold {
		text = "\x1b[1m" + text + "\x1b[0m"
	}
	p.print("\n" + text + "\n\n")
}

// say indents each line. It ends the last one.
func (p *page) say(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		p.print(strings.TrimRight(indent+line, " ") + "\n")
	}
}

// table sets rows in columns.
func (p *page) table(rows [][]string) {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, indent+strings.Join(row, "\t"))
	}
	_ = w.Flush() // a Builder takes everything
	p.say("%s", strings.TrimSuffix(text.String(), "\n"))
}

func since(start time.Time) string { return fmt.Sprintf("%.2f s", time.Since(start).Seconds()) }
