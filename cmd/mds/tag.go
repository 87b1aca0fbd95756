package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) tagCommand() *cobra.Command {
	return &cobra.Command{
		Use: "tag PATH [KEY=VALUE...]", Short: "Set and show the tags of a file or a folder", Args: cobra.MinimumNArgs(1),
		Long:    "Set and show the tags of a file or a folder. A tag is the extended attribute user.KEY, and a folder's apply to all below it. KEY= removes one.",
		Example: "  mds tag /ai/runs/7 keep=hot\n  mds tag /ai/runs/7 keep=",
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			tags := map[string]string{}
			for _, arg := range args[1:] {
				key, value, ok := strings.Cut(arg, "=")
				if !ok || !utf8.ValidString(arg) {
					return report.BadInput("%q is not a tag; write KEY=VALUE in UTF-8, or KEY= to remove one", arg)
				}
				tags[key] = value
			}
			path, err := namespacePath(cmd.Context(), c, args[0])
			if err != nil {
				return err
			}
			result, err := c.Tag(cmd.Context(), path, tags)
			if err != nil {
				return err
			}
			return show(a, result, printTags)
		}),
	}
}

func printTags(w io.Writer, t report.Tags) {
	fmt.Fprintf(w, "%s: %s\n", plain(t.Path), count(len(t.Tags), "tag"))
	for _, key := range slices.Sorted(maps.Keys(t.Tags)) {
		fmt.Fprintf(w, "  %s=%s\n", plain(key), plain(t.Tags[key]))
	}
}
