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

func main() { os.Exit(cli.Run(rootCommand())) }

func rootCommand() *cobra.Command {
	a := &app{}
	root := &cobra.Command{Use: "mds", Short: "Terrace's metadata server"}
	root.PersistentFlags().StringVar(&a.configFile, "config", "", "configuration `file` (or TERRACE_CONFIG; default: built in)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON")

	// These run as a group's mds, or ask one.
	for _, cmd := range []*cobra.Command{
		cli.AddLogFlags(a.serveCommand()), a.statusCommand(), a.doctorCommand(), a.historyCommand(), a.tokenCommand(), a.handoverCommand(),
		a.planCommand(), a.applyCommand(), a.whereCommand(), a.explainCommand(), a.waitCommand(), a.tagCommand(), a.stageCommand(), a.releaseCommand(),
		a.volumeCommand(), a.adoptCommand(), a.exportCommand(), a.recoverCommand(), a.checkCommand(), a.scrubCommand(), a.backupCommand(), a.restoreCommand(),
	} {
		cmd.PersistentFlags().StringVar(&a.group, "group", "", "with several groups of shares, the `name` of the one to serve or act on")
		root.AddCommand(cmd)
	}
	root.AddCommand(a.initCommand(), a.demoCommand(), a.validateCommand(), a.packCommand(), a.benchCommand(), a.migrateCommand(), a.versionCommand())
	root.AddCommand(a.fileCommands()...)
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
