package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

var roleNames = []string{string(access.Admin), string(access.ReadOnly), string(access.Mover)}

func (a *app) tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "token", Short: "List, rotate and revoke the API's tokens",
		Long: "List, rotate and revoke the API's tokens. The mds keeps the present ones in its data folder, as admin.token, read-only.token and mover.token.",
	}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "Show when each token was rotated", Args: cobra.NoArgs, RunE: a.online(a.listTokens)},
		a.rotateCommand(), a.revokeCommand(),
	)
	return cmd
}

func (a *app) listTokens(cmd *cobra.Command, c *api.Client, _ []string) error {
	tokens, err := c.Tokens(cmd.Context())
	if err != nil {
		return err
	}
	return show(a, tokens, func(w io.Writer, tokens []report.Token) {
		fmt.Fprintln(w, "ROLE\tROTATED\tEARLIER ONES END\tEARLIER ONE LAST USED")
		for _, t := range tokens {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", t.Role, moment(t.Rotated), moment(t.OldUntil), moment(t.OldUsed))
		}
	})
}

func (a *app) rotateCommand() *cobra.Command {
	var overlap string
	cmd := &cobra.Command{
		Use: "rotate ROLE", Short: "Give a role a new token, and print it", Args: cobra.ExactArgs(1), ValidArgs: roleNames,
		Long:    "Give a role (admin, read-only or mover) a new token, and print it. The earlier token is accepted too until the overlap ends.",
		Example: "  mds token rotate mover >/dev/null      # then copy mover.token to each host\n  mds token rotate admin --overlap 0     # after a leak",
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			role, err := access.ParseRole(args[0])
			if err != nil {
				return err
			}
			t, err := c.RotateToken(cmd.Context(), role, overlap)
			if err != nil {
				return err
			}
			return met(len(t.Warnings) == 0, show(a, t, func(w io.Writer, t report.Token) {
				fmt.Fprintln(w, t.Token) // alone, so that it can be sent to a file
				fmt.Fprintf(os.Stderr, "The new token is in %s.token in the mds's data folder.\n", role)
				printOverlap(os.Stderr, t)
			}))
		}),
	}
	cmd.Flags().StringVar(&overlap, "overlap", "24h", "the `duration` for which the earlier token is still accepted; 0 ends it at once")
	return cmd
}

func (a *app) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revoke ROLE", Short: "End a role's earlier tokens at once", Args: cobra.ExactArgs(1), ValidArgs: roleNames,
		Long: "End the overlap of a rotation at once. The present token stays; to end that too, run `mds token rotate ROLE --overlap 0`.",
		RunE: a.online(func(cmd *cobra.Command, c *api.Client, args []string) error {
			role, err := access.ParseRole(args[0])
			if err != nil {
				return err
			}
			t, err := c.RevokeTokens(cmd.Context(), role)
			if err != nil {
				return err
			}
			return met(len(t.Warnings) == 0, show(a, t, printOverlap))
		}),
	}
}

func printOverlap(w io.Writer, t report.Token) {
	switch {
	case !t.OldUntil.IsZero():
		fmt.Fprintf(w, "The earlier one is accepted until %s; `mds token revoke %s` ends it at once.\n", moment(t.OldUntil), t.Role)
	case len(t.Warnings) == 0:
		fmt.Fprintf(w, "Only the present %s token is accepted.\n", t.Role)
	}
	printAll(w, "warning: ", t.Warnings)
}
