package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const formatFlag, levelFlag = "log-format", "log-level"

// choice is a flag that takes one of a few words.
type choice struct {
	word  string
	words []string
}

func (c *choice) String() string { return c.word }
func (c *choice) Type() string   { return strings.Join(c.words, "|") }

func (c *choice) Set(text string) error {
	word := strings.ToLower(text)
	if word == "warning" {
		word = "warn"
	}
	if !slices.Contains(c.words, word) {
		return errors.New("expected one of " + strings.Join(c.words, ", "))
	}
	c.word = word
	return nil
}

// AddLogFlags gives a command that runs for long the flags that Logger reads.
func AddLogFlags(cmd *cobra.Command) *cobra.Command {
	add := func(name, usage string, c *choice) {
		cmd.Flags().Var(c, name, usage)
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.words, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	}
	add(formatFlag, "how the log is written to standard error", &choice{"text", []string{"text", "json"}})
	add(levelFlag, "the least that is logged", &choice{"info", []string{"debug", "info", "warn", "error"}})
	return cmd
}

// Logger returns the log that a command's flags ask for, and makes it that of libraries too.
func Logger(cmd *cobra.Command) *slog.Logger {
	log := newLogger(cmd, os.Stderr)
	slog.SetDefault(log)
	return log
}

func newLogger(cmd *cobra.Command, w io.Writer) *slog.Logger {
	var level slog.Level
	if flag := cmd.Flag(levelFlag); flag != nil {
		_ = level.UnmarshalText([]byte(flag.Value.String())) // each choice is a level
	}
	if logsJSON(cmd) {
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: asText}))
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}

func logsJSON(cmd *cobra.Command) bool {
	flag := cmd.Flag(formatFlag)
	return flag != nil && flag.Value.String() == "json"
}

// asText has JSON show a value as the text log does. A type that hides a secret does so in its String.
func asText(_ []string, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind == slog.KindAny || kind == slog.KindDuration {
		a.Value = slog.StringValue(fmt.Sprint(a.Value.Any()))
	}
	return a
}
