// Command mds is Terrace's metadata server, and the commands that administer it.
package main

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/version"
)

// app holds the flags that commands share.
type app struct {
	configFile string
	group      string
	json       bool
}

func main() {
	cobra.EnableCommandSorting = false // the help lists them in the order in which they are needed
	os.Exit(cli.Run(rootCommand()))
}

func rootCommand() *cobra.Command {
	a := &app{}
	root := &cobra.Command{Use: "mds", Short: "Terrace's metadata server"}
	root.PersistentFlags().StringVar(&a.configFile, "config", "", "configuration `file` (or TERRACE_CONFIG; default: built in)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON")
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	// Those that run as a group's mds, or ask one, are told which.
	g := func(cmd *cobra.Command) *cobra.Command {
		cmd.PersistentFlags().StringVar(&a.group, "group", "", "with several groups of shares, the `name` of the one to serve or act on")
		return cmd
	}
	section("Getting started", a.demoCommand(), a.initCommand(), g(cli.AddLogFlags(a.serveCommand())), g(a.statusCommand()), g(a.doctorCommand()))
	section("Where files are kept", g(a.whereCommand()), g(a.explainCommand()), g(a.waitCommand()), a.validateCommand(), g(a.planCommand()),
		g(a.applyCommand()), g(a.tagCommand()), g(a.stageCommand()), g(a.releaseCommand()))
	section("Files, with no mount", a.fileCommands()...)
	section("Storage", g(a.volumeCommand()), g(a.adoptCommand()), g(a.exportCommand()))
	section("Before and after a fault", g(a.checkCommand()), g(a.scrubCommand()), g(a.backupCommand()), g(a.restoreCommand()), g(a.recoverCommand()))
	section("Access and servers", g(a.tokenCommand()), g(a.historyCommand()), g(a.handoverCommand()), a.migrateCommand())
	root.AddCommand(a.packCommand(), a.benchCommand(), a.versionCommand())
	root.InitDefaultCompletionCmd()
	return cli.AddVersionFlag(root)
}

// release is what version prints.
type release struct {
	Version string `json:"version"`
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return show(a, release{version.String()}, func(w io.Writer, r release) { fmt.Fprintln(w, "mds", r.Version) })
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
