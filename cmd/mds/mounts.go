package main

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/mountinfo"
	"github.com/terracefs/terrace/internal/report"
)

// namespacePath translates a path under a local mount of one of the shares. Any other is taken to
// be a namespace path already.
func namespacePath(ctx context.Context, c *api.Client, typed string) (string, error) {
	if rest, marked := strings.CutPrefix(typed, inNamespace); rest == "" {
		return "", report.BadInput("the path is empty")
	} else if marked {
		return rest, nil
	}
	table, _ := os.ReadFile("/proc/self/mountinfo") // without it, nothing is known to be mounted
	local, _ := filepath.Abs(typed)
	exported := exportedPath(string(table), local)
	if exported == "" {
		// Only now, because following links on a mount would hang while its server is down.
		if target, err := filepath.EvalSymlinks(local); err == nil {
			exported = exportedPath(string(table), target)
		}
	}
	if exported == "" {
		return typed, nil
	}
	shares, err := c.Shares(ctx)
	if share, _, _ := strings.Cut(exported[1:], "/"); slices.Contains(shares, share) {
		return exported, nil
	}
	return typed, err
}

// exportedPath returns what its server calls a local path on an NFSv4 mount, or "" for any other.
// The table is in the format of /proc/self/mountinfo (proc(5)).
func exportedPath(table, local string) (exported string) {
	longest := 0
	for _, m := range mountinfo.Parse(table) {
		point := strings.TrimSuffix(m.Point, "/")
		// Of two mounts in one place, the later covers the earlier.
		if len(point) < longest || !strings.HasPrefix(local+"/", point+"/") {
			continue
		}
		longest, exported = len(point), ""
		if _, export, ok := strings.Cut(m.Source, ":/"); ok && m.Type == "nfs4" {
			exported = path.Join("/", export, m.Root, local[len(point):])
		}
	}
	return exported
}
