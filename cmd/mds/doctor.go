package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/doctor"
	"github.com/terracefs/terrace/internal/hostlist"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) doctorCommand() *cobra.Command {
	timeout := 30 * time.Second
	cmd := &cobra.Command{
		Use: "doctor [FOLDER]", Short: "Find what makes Terrace slow, stuck or unsafe, and print the fix", Args: cobra.MaximumNArgs(1),
		Long: "Find what makes Terrace slow, stuck or unsafe, and print the fix. Run it on the machine of the mds and on a GPU host, " +
			"where it needs no configuration and no token. It changes nothing but its own probes, which on a mount go in FOLDER " +
			"or at the top. It exits 1 if it finds a problem.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if timeout <= 0 {
				return report.BadInput("--timeout must be longer than 0")
			}
			host, err := a.doctorHost(args)
			if err != nil {
				return err
			}
			host.Patience = timeout
			d, err := host.Diagnose(cmd.Context())
			if err = cmp.Or(err, cmd.Context().Err()); err != nil { // what an interrupt cuts short is no finding
				return err
			}
			return met(d.Healthy, show(a, d, printDiagnosis))
		},
	}
	cmd.Flags().Var(durationFlag{&timeout}, "timeout", "how long to wait for the mds and the mounts")
	return cmd
}

func (a *app) doctorHost(args []string) (host doctor.Host, err error) {
	if len(args) > 0 {
		if host.Folder, err = filepath.Abs(args[0]); err != nil {
			return host, err
		}
	}
	switch c, err := a.client(); {
	case err == nil:
		host.Ask = c.Diagnose
	case report.IsBadInput(err) && a.configPath()+os.Getenv("TERRACE_API") != "":
		return host, err
	default:
		host.Unasked = err
	}
	return host, nil
}

func printDiagnosis(w io.Writer, d report.Diagnosis) {
	levels := map[string]int{}
	for _, f := range joinSkipped(d.Findings) {
		levels[f.Level]++
		switch line := fmt.Sprintf("%-8s%s%s", f.Level, plain(f.Check), places(f.Where)); f.Level {
		case report.Problem, report.Warning:
			fmt.Fprintf(w, "%s\n  %s\n", line, plain(f.Text))
			printSome(w, "  Seen: ", f.Example)
			fmt.Fprintf(w, "  Fix: %s\n\n", plain(f.Fix))
		default:
			fmt.Fprintf(w, "%s: %s\n", line, plain(f.Text))
			printSome(w, "        Seen: ", f.Example)
		}
	}
	fmt.Fprintf(w, "\n%s and %s; %d skipped.\n", count(levels[report.Problem], "problem"), count(levels[report.Warning], "warning"), levels[report.Skipped])
}

func printSome(w io.Writer, prefix, text string) {
	if text != "" {
		fmt.Fprintln(w, prefix+plain(text))
	}
}

func places(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return " (" + plain(strings.Join(hostlist.Compress(names), ", ")) + ")"
}

// joinSkipped gives the checks that were skipped for one reason one line.
func joinSkipped(findings []report.Finding) (lines []report.Finding) {
	for _, f := range findings {
		i := slices.IndexFunc(lines, func(l report.Finding) bool {
			return f.Level == report.Skipped && l.Level == f.Level && l.Text == f.Text && slices.Equal(l.Where, f.Where)
		})
		if i < 0 {
			lines = append(lines, f)
		} else {
			lines[i].Check, lines[i].Example = lines[i].Check+", "+f.Check, cmp.Or(lines[i].Example, f.Example)
		}
	}
	return lines
}
