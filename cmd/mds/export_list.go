package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/terracefs/terrace/internal/export"
	"github.com/terracefs/terrace/internal/report"
)

// listedCopy is a line of --list.
type listedCopy struct {
	Path string `json:"path"`
	// State is lost for a file that has no current copy to show.
	State    string `json:"state" enum:"current,stale,open,lost"`
	Volume   string `json:"volume,omitempty"`
	Object   string `json:"object,omitempty"`
	Offset   int64  `json:"offset"`
	Length   int64  `json:"length"`
	Checksum string `json:"checksum,omitempty"`
}

func listedCopies(name string, n report.Node) (lines []listedCopy) {
	name = report.Path(name)
	if n.Lost && len(n.Copies) == 0 {
		lines = append(lines, listedCopy{Path: name, State: report.Gone, Length: n.Size})
	}
	for i, p := range slices.Concat(n.Copies, n.Older) {
		line := listedCopy{name, "current", p.Volume, p.Object, p.Offset, p.Length, ""}
		switch {
		case i >= len(n.Copies):
			line.State = "stale"
		case n.Open:
			line.State = report.Open
		case n.Checksum != 0:
			line.Checksum = fmt.Sprintf("%016x", n.Checksum)
		}
		lines = append(lines, line)
	}
	return lines
}

// listPlaces prints a line at a time, since the list may be too long to hold.
func (a *app) listPlaces(ctx context.Context, from export.Source, name string) error {
	top, err := from.Find(ctx, name)
	if err != nil {
		return err
	}
	out, whole := json.NewEncoder(os.Stdout), true
	out.SetEscapeHTML(false)
	export.Walk(ctx, from, top, path.Clean(name), func(name string, n report.Node, failure error) {
		if failure != nil {
			whole = false
			printFailure(report.Failure{Path: report.Path(name), Error: failure.Error()})
		}
		for _, c := range listedCopies(name, n) {
			switch {
			case err != nil:
			case a.json:
				err = out.Encode(c)
			default:
				_, err = fmt.Printf("%s\t%s\t%s\t%d\t%d\t%s\t%s\n", c.State, dash(c.Volume), dash(c.Object), c.Offset, c.Length, dash(c.Checksum), plain(c.Path))
			}
		}
	})
	return met(whole, cmp.Or(err, ctx.Err()))
}
