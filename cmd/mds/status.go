package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Show volumes, hosts, movers, the backlog and the bytes at risk", Args: cobra.NoArgs,
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, _ []string) error {
			status, err := c.Status(cmd.Context())
			if err != nil {
				return err
			}
			return show(a, status, printStatus)
		}),
	}
}

func printStatus(w io.Writer, s report.Status) {
	printVolumes(w, s.Volumes)
	fmt.Fprintln(w, "\nMOVER\tHOST\tRUNNING\tLOCAL VOLUMES")
	for _, m := range s.Movers {
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\n", plain(m.Name), plain(m.Host), m.Running, plain(cmp.Or(strings.Join(m.LocalVolumes, ", "), "-")))
	}
	printGroups(w, s.Groups)
	var down []string
	for _, h := range s.Hosts {
		if h.State != report.Up {
			down = append(down, h.Name)
		}
	}
	fmt.Fprintf(w, "\nHosts:\t%d of %d up", len(s.Hosts)-len(down), len(s.Hosts))
	if len(down) > 0 {
		fmt.Fprintf(w, "; down: %s", strings.Join(down, ", "))
	}
	fmt.Fprintf(w, "\nData:\t%s, of which %s at risk\n", size(s.Bytes), size(s.BytesAtRisk))
	if s.OldestAtRisk != nil {
		fmt.Fprintf(w, "Oldest at risk:\t%s\n", since(s.OldestAtRisk))
	}
	b := s.Backlog
	fmt.Fprintf(w, "Backlog:\t%s, %d blocked; %s running, %d queued\n", count(b.Files, "file"), b.Blocked, count(b.Running, "job"), b.Queued)
	if b.Scheduled > 0 {
		fmt.Fprintf(w, "Scheduled:\t%s\n", count(b.Scheduled, "file"))
	}
	if b.MostOverdue != nil {
		fmt.Fprintf(w, "Overdue:\t%s; the longest is %s\n", count(b.Overdue, "file"), since(b.MostOverdue))
	}
	if b.Failure != "" {
		fmt.Fprintf(w, "Last failure:\t%s\n", plain(b.Failure))
	}
	fmt.Fprintf(w, "Clients:\t%d; through the mds, %s read and %s written\n", s.Clients, size(s.BytesRead), size(s.BytesWritten))
	if b := s.LastBackup; b != nil {
		fmt.Fprintf(w, "Backup:\t%s, to %s\n", humanize.Time(b.Taken), b.To)
	}
	if s.Grace {
		fmt.Fprintln(w, "Grace:\tclients are reclaiming their state after a restart")
	}
	for _, warning := range s.Warnings {
		printAll(w, "warning: ", strings.Split(warning, "\n"))
	}
}

func printGroups(w io.Writer, groups []report.GroupStatus) {
	if len(groups) > 0 {
		fmt.Fprintln(w, "\nGROUP\tOWNER\tSTANDBYS\tSHARES")
	}
	for _, g := range groups {
		if g.Error != "" {
			g.Owner = "no answer"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", g.Name, plain(g.Owner), plain(cmp.Or(strings.Join(g.Standbys, ", "), "-")), strings.Join(g.Shares, ", "))
	}
}

func since(f *report.Since) string {
	return fmt.Sprintf("%s (%s), for %s", plain(f.Path), size(f.Size), time.Since(f.Since).Round(time.Second))
}

func volumeState(v report.Volume) string {
	state := v.State
	if v.TakeOver {
		state += ", taken over"
	} else if v.Adopted {
		state += ", adopted"
	}
	if v.Draining {
		state += ", draining"
	}
	if !v.PausedUntil.IsZero() {
		state += ", paused until " + v.PausedUntil.Format(time.RFC3339)
	}
	return state
}

func printVolumes(w io.Writer, volumes []report.Volume) {
	fmt.Fprintln(w, "VOLUME\tTIER\tHOST\tSTATE\tCOPIES\tUSED\tFREE")
	for _, v := range volumes {
		free := "-"
		if v.Total > 0 && v.State == report.Up {
			free = size(v.Free)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\t%s\n", v.Name, cmp.Or(v.Tier, "-"), cmp.Or(v.Host, "-"), volumeState(v), v.Copies, size(v.Bytes), free)
	}
	for _, v := range volumes {
		if v.Error != "" {
			fmt.Fprintf(w, "%s is %s: %s\n", v.Name, v.State, plain(v.Error))
		}
	}
}
