// Command mds is Terrace's metadata server, and the commands that administer it.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/version"
)

// app holds the flags that every command takes.
type app struct {
	configFile string
	group      string
	json       bool
}

func main() { os.Exit(cli.Run(rootCommand())) }

func rootCommand() *cobra.Command {
	a := &app{}
	root := &cobra.Command{Use: "mds", Short: "Terrace's metadata server", Version: version.String()}
	root.PersistentFlags().StringVar(&a.configFile, "config", "", "configuration `file` (or TERRACE_CONFIG; default: built in)")
	root.PersistentFlags().StringVar(&a.group, "group", "", "the `group` of shares to serve or act on (default: main)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON")
	root.AddCommand(
		cli.AddLogFlags(a.serveCommand()), a.initCommand(), a.demoCommand(), a.statusCommand(), a.whereCommand(), a.validateCommand(), a.planCommand(),
		a.applyCommand(), a.explainCommand(), a.waitCommand(), a.stageCommand(), a.releaseCommand(), a.tagCommand(),
		a.volumeCommand(), a.recoverCommand(), a.checkCommand(), a.scrubCommand(), a.backupCommand(), a.restoreCommand(),
		a.adoptCommand(), a.exportCommand(), a.packCommand(), a.benchCommand(), a.migrateCommand(), a.handoverCommand(), a.versionCommand(),
	)
	root.AddCommand(a.tokenCommand(), a.historyCommand())
	root.AddCommand(a.fileCommands()...)
	root.AddCommand(a.doctorCommand())
	return root
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return show(a, map[string]string{"version": version.String()}, func(w io.Writer, v map[string]string) {
				fmt.Fprintln(w, "mds", v["version"])
			})
		},
	}
}

// configPath is empty for the built-in default.
func (a *app) configPath() string { return cmp.Or(a.configFile, os.Getenv("TERRACE_CONFIG")) }

func (a *app) config() (*config.Config, error) {
	c, err := config.Load(a.configPath())
	if err == nil {
		c, err = c.ForGroup(a.group)
	}
	if err != nil {
		return nil, report.InputError{Err: err}
	}
	return c, nil
}

// online returns the body of a command that calls the mds.
func (a *app) online(run func(cmd *cobra.Command, c *api.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.client()
		if err != nil {
			return err
		}
		return run(cmd, c, args)
	}
}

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
