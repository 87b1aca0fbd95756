package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) adoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "adopt URL PATH", Short: "Take an existing export, folder or S3 prefix into the namespace, in place", Args: cobra.MaximumNArgs(2),
		Long: "Take existing storage into the namespace, reading only its metadata. Run it again to pick up what has changed there; " +
			"the flags of earlier runs still hold. It exits 1 if anything was skipped.\n" +
			"`mds adopt` lists the sources, and `mds adopt NAME` shows the latest scan of one.",
		Example: "  mds adopt nfs://nas1/vol/projects /ai/projects --exclude '*.tmp' --schedule @daily",
	}
	flags := cmd.Flags()
	item := volumeFlags(flags, "capacity", "high_water") // a source takes no new data
	flags.Bool("dry-run", false, "list the source and say what would happen")
	flags.Bool("take-over", false, "delete a source file once objectives have moved it away")
	flags.StringArray("exclude", nil, "leave out a name or a path that matches this `glob`; may be repeated")
	flags.Int64("rate", 0, "scan at most so many `entries` a second (default: no limit)")
	flags.String("schedule", "", "scan again by this cron `line`; '' for never")
	flags.String("owner", "", "the `UID:GID` of S3 objects (default 0:0)")
	flags.String("mode", "", "the `mode` of S3 objects (default 600)")
	detach := flags.Bool("detach", false, "do not wait for the scan")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "detach")
	cmd.RunE = a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
		if len(args) < 2 {
			return a.showAdoptions(cmd, c, args)
		}
		path, err := namespacePath(cmd.Context(), c, args[1])
		if err != nil {
			return err
		}
		req, err := adoptRequest(flags, item, args[0], path)
		if err != nil {
			return err
		}
		r, err := c.Adopt(cmd.Context(), req)
		if err == nil && !req.DryRun && !*detach {
			r, err = awaitScan(cmd.Context(), c, r)
		}
		if err != nil {
			return err
		}
		return met(r.Ended.IsZero() || r.Unscanned+r.Skipped == 0, show(a, r, printAdoption))
	})
	return cmd
}

// given returns nil for a flag that was left out.
func given[T any](flags *pflag.FlagSet, name string, get func(string) (T, error)) *T {
	if value, err := get(name); err == nil && flags.Changed(name) {
		return &value
	}
	return nil
}

func adoptRequest(flags *pflag.FlagSet, item func(url string) (json.RawMessage, error), url, path string) (req report.AdoptRequest, err error) {
	req = report.AdoptRequest{
		Path: report.Path(path), TakeOver: given(flags, "take-over", flags.GetBool), Exclude: given(flags, "exclude", flags.GetStringArray),
		Rate: given(flags, "rate", flags.GetInt64), Schedule: given(flags, "schedule", flags.GetString),
		Owner: given(flags, "owner", flags.GetString), Mode: given(flags, "mode", flags.GetString),
	}
	req.DryRun, _ = flags.GetBool("dry-run")
	if url != "" && !strings.Contains(url, ":") {
		if url, err = filepath.Abs(url); err != nil {
			return req, err
		}
	}
	if !flags.Changed("tier") {
		cobra.CheckErr(flags.Set("tier", likelyTier(url)))
	}
	req.Volume, err = item(url)
	return req, err
}

// likelyTier takes a folder for a single disk, which is the careful guess.
func likelyTier(url string) string {
	switch scheme, _, _ := strings.Cut(strings.ToLower(url), ":"); scheme {
	case "s3":
		return "s3"
	case "nfs":
		return "nas"
	}
	return "nvme"
}

func (a *app) showAdoptions(cmd *cobra.Command, c *api.Client, names []string) (err error) {
	cmd.LocalNonPersistentFlags().VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			err = report.BadInput("--%s needs a URL and a PATH", f.Name)
		}
	})
	if err == nil && len(names) == 1 && strings.Contains(names[0], "/") {
		err = report.BadInput("say where %s should appear, as in: mds adopt URL /ai/old", plain(names[0]))
	}
	if err != nil {
		return err
	}
	if len(names) == 1 {
		r, err := c.Adoption(cmd.Context(), names[0], false)
		if err != nil {
			return err
		}
		return show(a, r, printAdoption)
	}
	all, err := c.Adoptions(cmd.Context())
	if err != nil {
		return err
	}
	return show(a, all, func(w io.Writer, all []report.Adoption) {
		fmt.Fprintln(w, "SOURCE\tPATH\tURL\tTAKE-OVER\tSCHEDULE\tNOTES\tSCAN")
		for _, r := range all {
			state := scanProgress(r)
			if !r.Ended.IsZero() {
				state = "ended " + r.Ended.Format(time.RFC3339)
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%t\t%s\t%d\t%s\n", r.Volume, plain(r.Path), plain(r.URL), r.TakeOver, r.Schedule, r.NoteCount, plain(state))
		}
	})
}

// awaitScan outlasts a restart of the mds, and a short outage of the source.
func awaitScan(ctx context.Context, c *api.Client, last report.Adoption) (report.Adoption, error) {
	const firstGap, lastGap, patience = 10 * time.Millisecond, 250 * time.Millisecond, 2 * time.Minute
	const goesOn = "the mds carries on with the scan, and `mds adopt` shows how far it is"
	progress := cli.NewProgress(os.Stderr)
	defer progress.Done()
	scan, healthy := last.Scan, time.Now()
	for gap := firstGap; last.Ended.IsZero() && last.Scan == scan; gap = min(gap+gap/4, lastGap) {
		progress.Update(last.Listed, last.Folders, scanProgress(last))
		select {
		case <-time.After(gap):
		case <-ctx.Done():
			return last, errors.New("interrupted; " + goesOn)
		}
		next, err := c.Adoption(ctx, last.Volume, false)
		switch {
		case report.IsBadInput(err) || errors.Is(err, job.ErrDenied):
			return last, err
		case err != nil:
			last.Stalled = err.Error()
		default:
			last = next
		}
		if last.Stalled == "" {
			healthy = time.Now()
		} else if time.Since(healthy) > patience {
			return last, fmt.Errorf("%s; %s", plain(last.Stalled), goesOn)
		}
	}
	progress.Update(0, 0, "working out what the objectives will move")
	planned, err := c.Adoption(ctx, last.Volume, true)
	last.Plan = planned.Plan
	return last, err
}

func scanProgress(r report.Adoption) string {
	text := fmt.Sprintf("%d of %s; %s added", r.Listed, count(r.Folders, "folder"), count(r.Added, "entry"))
	if r.Stalled != "" {
		text += "; waiting: " + r.Stalled
	}
	return text
}

func printAdoption(w io.Writer, r report.Adoption) {
	for _, n := range r.Notes {
		fmt.Fprintf(w, "%s: %s: %s\n", n.Kind, plain(n.Path), plain(n.Text))
	}
	if more := r.NoteCount - int64(len(r.Notes)); more > 0 && !r.Ended.IsZero() {
		fmt.Fprintf(w, "There are %s more; a scan writes all to the log of the mds.\n", count(more, "note"))
	}
	added := fmt.Sprintf("%s (%s)", count(r.Added, "entry"), size(r.Bytes))
	switch {
	case r.Scan == 0:
		fmt.Fprintf(w, "%s has %s for %s, as volume %s. Nothing was changed.\n", plain(r.URL), added, plain(r.Path), r.Volume)
	case r.Ended.IsZero():
		fmt.Fprintf(w, "%s can be used, and volume %s is being scanned: %s.\n", plain(r.Path), r.Volume, plain(scanProgress(r)))
	default:
		fmt.Fprintf(w, "Scanned volume %s into %s: %s added, %d changed, %d removed, %d skipped.\n",
			r.Volume, plain(r.Path), added, r.Changed, r.Removed, r.Skipped)
	}
	if r.Unscanned > 0 && !r.Ended.IsZero() {
		fmt.Fprintf(w, "%s could not be listed; scan again, or use --exclude.\n", count(r.Unscanned, "folder"))
	}
	if r.TakeOver {
		fmt.Fprintln(w, "Files that are moved away, rewritten or deleted are deleted from the source.")
	}
	switch p := r.Plan; {
	case p == nil:
	case len(p.Moves)+len(p.Drops)+len(p.Obstacles) == 0:
		fmt.Fprintln(w, "The objectives in force have nothing left to move.")
	default:
		fmt.Fprintln(w, "What the objectives in force have yet to do:")
		printPlan(w, *p)
	}
}
