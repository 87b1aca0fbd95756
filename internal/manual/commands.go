package manual

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// Command is one program's call in a block.
type Command struct {
	Words  []string // without quotes; the first is the program
	Output []string // the lines that a console block shows after it
}

func (c Command) String() string { return strings.Join(c.Words, " ") }

var (
	// shellToken is a comment, a redirection, an operator or a word.
	shellToken = regexp.MustCompile(`#.*|\d?>[>&]?\s*[^\s;&|]+|[;&|()]|('[^']*'|"[^"]*"|[^\s;&|()])+`)
	// leadIn is a word that may stand before a program.
	leadIn = regexp.MustCompile(`^(sudo|exec|time|if|then|else|while|until|do|!|\w+=.*)$`)
	quotes = strings.NewReplacer(`'`, "", `"`, "")
)

// Commands returns the calls of a program in an sh or a console block.
func (b Block) Commands(program string) (commands []Command) {
	if b.Language != "sh" && b.Language != "console" {
		return nil
	}
	var all []Command
	for line := range strings.Lines(strings.ReplaceAll(b.Text, "\\\n", "")) {
		if typed, prompted := strings.CutPrefix(line, "$ "); prompted || b.Language == "sh" {
			all = append(all, Split(typed)...)
		} else if shown := strings.TrimSpace(line); shown != "" && len(all) > 0 {
			last := &all[len(all)-1]
			last.Output = append(last.Output, shown)
		}
	}
	return slices.DeleteFunc(all, func(c Command) bool { return c.Words[0] != program })
}

// Split returns the commands in a line of shell. It expands nothing.
func Split(line string) (commands []Command) {
	var words []string
	for _, token := range append(shellToken.FindAllString(line, -1), ";") {
		switch {
		case strings.Trim(token, ";&|()") == "":
			if len(words) > 0 {
				commands, words = append(commands, Command{Words: words}), nil
			}
		case token[0] == '#', strings.HasPrefix(strings.TrimLeft(token, "12"), ">"):
		case len(words) > 0 || !leadIn.MatchString(token):
			words = append(words, quotes.Replace(token))
		}
	}
	return commands
}

// Parse fails unless a program would accept the command's flags and its number of arguments. It runs nothing.
func (c Command) Parse(root *cobra.Command) error {
	cmd, rest, err := root.Find(c.Words[1:])
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

var (
	flagName    = regexp.MustCompile(`[\s\[|]--([a-z][\w-]*)`)
	commandName = regexp.MustCompile(`^[a-z][a-z|-]*$`)
)

// CheckUsage fails if prose such as "mds token list\|rotate [--json]" names a command or a flag that
// the program lacks. It passes over a span that is about something else.
func CheckUsage(root *cobra.Command, span string) error {
	words := strings.Fields(strings.ReplaceAll(span, `\|`, "|"))
	if len(words) < 2 || words[0] != root.Name() || words[1] == "completion" { // cobra adds that as it runs
		return nil
	}
	cmd := root
	for _, word := range words[1:] {
		if !cmd.HasSubCommands() || !commandName.MatchString(word) {
			break
		}
		parent := cmd
		for name := range strings.SplitSeq(word, "|") {
			if cmd, _, _ = parent.Find([]string{name}); cmd == parent && !slices.Contains(parent.ValidArgs, name) {
				return fmt.Errorf("%s has no command %s", parent.CommandPath(), name)
			}
		}
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	for _, found := range flagName.FindAllStringSubmatch(span, -1) {
		if cmd.Flag(found[1]) == nil {
			return fmt.Errorf("%s has no flag --%s", cmd.CommandPath(), found[1])
		}
	}
	return nil
}
