// Package surface lists, for tests, the names that programs and scripts rely on, one fact a line.
// The lists are kept in compat/, where scripts/compat compares them with the last release's.
package surface

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Check fails unless compat/NAME.txt has just these lines. With TERRACE_UPDATE=1 it writes the file.
// The calling test's package is two folders below the module's.
func Check(t *testing.T, name string, lines []string) {
	t.Helper()
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	path := filepath.Join("..", "..", "compat", name+".txt")
	if os.Getenv("TERRACE_UPDATE") == "1" {
		must(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(path)
	must(t, err)
	listed := strings.Split(strings.TrimSpace(string(text)), "\n")
	if changes := difference("gone: ", listed, lines) + difference("new:  ", lines, listed); changes != "" {
		t.Errorf("compat/%s.txt is out of date; if this is meant, run scripts/compat update\n%s", name, changes)
	}
}

func difference(prefix string, these, without []string) string {
	var out strings.Builder
	for _, line := range these {
		if !slices.Contains(without, line) {
			fmt.Fprintln(&out, prefix+line)
		}
	}
	return out.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Commands lists a command and those below it, with their aliases, fixed arguments and flags.
func Commands(cmd *cobra.Command) []string {
	path := cmd.CommandPath()
	lines := []string{path}
	for _, alias := range cmd.Aliases {
		lines = append(lines, path+" | alias "+alias)
	}
	for _, word := range cmd.ValidArgs {
		lines = append(lines, path+" | argument "+word)
	}
	add := func(f *pflag.Flag) {
		value := " VALUE"
		if f.NoOptDefVal != "" {
			value = ""
		}
		lines = append(lines, path+" | --"+f.Name+value)
		if f.Shorthand != "" {
			lines = append(lines, path+" | -"+f.Shorthand+" is --"+f.Name)
		}
		if f.Annotations[cobra.BashCompOneRequiredFlag] != nil {
			lines = append(lines, path+" | --"+f.Name+" required")
		}
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	for _, below := range cmd.Commands() {
		lines = append(lines, Commands(below)...)
	}
	return lines
}
