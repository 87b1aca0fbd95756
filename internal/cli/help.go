package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/yamlfile"
)

// helpWidth is the most columns that a line of a command's description takes.
const helpWidth = 80

// prepare gives a command, and all below it, what every one has in common.
func prepare(cmd *cobra.Command) {
	cmd.Long = wrap(cmd.Long)
	refuseRepeats(cmd)
	if cmd.HasParent() && !cmd.Runnable() { // Cobra would print its help, and exit 0
		cmd.Args, cmd.Run = demandSubcommand, func(*cobra.Command, []string) {}
	}
	for _, sub := range cmd.Commands() {
		prepare(sub)
	}
}

// demandSubcommand is reached only if none was named.
func demandSubcommand(cmd *cobra.Command, args []string) error {
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	if len(args) == 0 {
		return errors.New("say which: " + strings.Join(names, ", "))
	}
	return fmt.Errorf("unknown command %q; %s", args[0], yamlfile.Suggest(args[0], names))
}

// wrap breaks long lines at spaces, but not the indented ones, which are to be copied.
func wrap(text string) string {
	var lines []string
	for line := range strings.SplitSeq(text, "\n") {
		for len(line) > helpWidth && line[0] != ' ' && line[0] != '\t' {
			at := strings.LastIndexByte(line[:helpWidth+1], ' ')
			if at < 0 {
				break
			}
			lines, line = append(lines, line[:at]), line[at+1:]
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
