package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/yamlfile"
)

// readObjectives finds the mistakes that need no list of volumes.
func readObjectives(file string) ([]byte, *objectives.Set, error) {
	text, err := yamlfile.ReadFile(file)
	if err != nil {
		return nil, nil, report.BadInput("read the objectives: %w", err)
	}
	set, err := objectives.Parse(file, text)
	if err != nil {
		return nil, nil, report.InputError{Err: err}
	}
	return text, set, nil
}

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "validate FILE", Short: "Check an objectives file, with no server", Args: cobra.ExactArgs(1),
		Long: "Check an objectives file, with no server. Given a configuration, it also checks the selectors against its volumes, and warns of objectives that contradict each other or cannot be met.",
		RunE: func(_ *cobra.Command, args []string) error {
			_, set, err := readObjectives(args[0])
			if err != nil {
				return err
			}
			warnings, err := a.checkSelectors(set)
			if err != nil {
				return err
			}
			return a.showObjectives(report.Objectives{Names: set.Names(), Warnings: append([]string{}, warnings...)}, args[0]+" is valid")
		},
	}
}

func (a *app) checkSelectors(set *objectives.Set) ([]string, error) {
	if a.configPath() == "" {
		return []string{"the names of volumes were not checked; add --config for that"}, nil
	}
	c, err := a.config()
	if err != nil {
		return nil, err
	}
	return policies.Review(set, c.Volumes)
}

func (a *app) applyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "apply FILE", Short: "Replace all objectives with those in a file", Args: cobra.ExactArgs(1),
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			text, _, err := readObjectives(args[0])
			if err != nil {
				return err
			}
			result, err := c.Apply(cmd.Context(), args[0], text)
			if err != nil {
				return err
			}
			return a.showObjectives(result, args[0]+" is in force")
		}),
	}
}

func (a *app) showObjectives(result report.Objectives, outcome string) error {
	return show(a, result, func(w io.Writer, o report.Objectives) {
		printAll(w, "warning: ", o.Warnings)
		fmt.Fprintf(w, "%s: %s.\n", plain(outcome), count(len(o.Names), "objective"))
	})
}
