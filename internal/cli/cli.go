// Package cli runs a command the way both programs do: their errors, exit statuses and signals.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/report"
)

// The exit statuses.
const (
	done     = 0
	failed   = 1
	badInput = 2
)

// ErrNotMet fails a command that has already said why.
var ErrNotMet = errors.New("not met")

// Run runs a command until it ends or is signalled, and returns the exit status.
func Run(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills

	// Whatever fails before a command begins is a mistake in its flags or arguments.
	began := false
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(suggestFlag)
	prepare(root)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmp.Or(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		began = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return done
	case errors.Is(err, ErrNotMet):
		return failed
	case began && logsJSON(cmd):
		Logger(cmd).Error("stopped", "error", err)
	default:
		fmt.Fprintf(os.Stderr, "%s: %v\n", root.Name(), err)
	}
	if !began {
		fmt.Fprintf(os.Stderr, "Usage: %s\nRun '%s --help' for more.\n", cmd.UseLine(), cmd.CommandPath())
	}
	if !began || report.IsBadInput(err) {
		return badInput
	}
	return failed
}
