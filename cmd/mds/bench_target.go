package main

import (
	"context"
	"os"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/load"
	"github.com/terracefs/terrace/internal/report"
)

// benchTarget opens a folder, or dials a namespace path as that many clients.
func (a *app) benchTarget(cmd *cobra.Command, typed string, clients int, opts client.Options) (t load.Target, release func(), err error) {
	folder, direct := strings.CutPrefix(typed, inNamespace)
	switch {
	case !direct && (opts.ThroughServer || cmd.Flags().Changed("nfs")):
		return t, nil, report.BadInput("--nfs and --through-server are for a target such as %s/ai, and %q is a local folder", inNamespace, typed)
	case !direct:
		t, err = load.Folder(typed)
		return t, func() {}, err
	case !path.IsAbs(folder):
		return t, nil, report.BadInput("%q is not a namespace path, which starts with its share, as in %s/ai", typed, inNamespace)
	}
	var dialled []*client.Client
	release = func() {
		for _, c := range dialled {
			_ = c.Close() // every file is closed by now
		}
	}
	for range clients {
		c, err := a.dialShare(cmd, path.Clean(folder), opts)
		if err != nil {
			release()
			return t, nil, err
		}
		dialled = append(dialled, c)
	}
	t = load.Direct(dialled...)
	// With an address of its own, the target may not be the cluster that the API describes.
	if !cmd.Flags().Changed("nfs") && os.Getenv("TERRACE_NFS") == "" {
		t.Free = a.clusterRoom(cmd.Context())
	}
	return t, release, nil
}

// clusterRoom is the room on the volumes that take writes. It is -1 for a user with no token.
func (a *app) clusterRoom(ctx context.Context) int64 {
	c, err := a.client()
	if err != nil {
		return -1
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	status, err := c.Status(ctx)
	if err != nil {
		return -1
	}
	var free int64
	for _, v := range status.Volumes {
		switch {
		case v.Tier == "s3" || v.State == report.Lost:
		case v.Total == 0:
			return -1
		default:
			free += v.Free
		}
	}
	return free
}
