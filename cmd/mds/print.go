package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/report"
)

// show prints a result as JSON or as text, in which tabs make columns.
func show[T any](a *app, result T, text func(io.Writer, T)) error {
	if a.json {
		out := json.NewEncoder(os.Stdout)
		out.SetEscapeHTML(false)
		return out.Encode(result)
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	text(w, result)
	return w.Flush()
}

// met fails a command that has printed a result which is not the one hoped for.
func met(ok bool, err error) error {
	if err == nil && !ok {
		return cli.ErrNotMet
	}
	return err
}

// plain keeps a file's name from steering the terminal, or passing for a line of its own.
func plain(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

func size(bytes int64) string { return report.Size(bytes) }

func count[N int | int64](n N, thing string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(thing, "y"):
		thing = strings.TrimSuffix(thing, "y") + "ies"
	default:
		thing += "s"
	}
	return humanize.Comma(int64(n)) + " " + thing
}

func printAll(w io.Writer, prefix string, lines []string) {
	for _, line := range lines {
		fmt.Fprintln(w, prefix+plain(line))
	}
}

func printFailure(f report.Failure) {
	fmt.Fprintf(os.Stderr, "mds: %s: %s\n", plain(f.Path), plain(f.Error))
}

func dash(text string) string { return cmp.Or(plain(text), "-") }

func moment(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.DateTime)
}

// interrupted says in plain words that a signal caused an error.
func interrupted(cmd *cobra.Command, err error) error {
	if cause := cmd.Context().Err(); cause != nil && errors.Is(err, cause) {
		return errors.New(strings.ReplaceAll(err.Error(), cause.Error(), "interrupted"))
	}
	return err
}

func printStopped(w io.Writer, why string) {
	if why != "" {
		fmt.Fprintf(w, "Stopped before the end: %s.\n", plain(why))
	}
}
