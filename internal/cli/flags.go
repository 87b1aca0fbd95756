package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/terracefs/terrace/internal/version"
	"github.com/terracefs/terrace/internal/yamlfile"
)

// AddVersionFlag gives a program --version. Cobra's own would take -v, which most people read as "verbose".
func AddVersionFlag(root *cobra.Command) *cobra.Command {
	root.Version = version.String()
	root.Flags().Bool("version", false, "print the version")
	return root
}

// suggestFlag adds the flag that was probably meant to the error for an unknown one.
func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	if meant := yamlfile.Closest(unknown.GetSpecifiedName(), names); meant != "" {
		return fmt.Errorf("%w; did you mean --%s?", err, meant)
	}
	return err
}

// refuseRepeats keeps `--on a --on b` from passing for `--on b`. The flags that commands share
// can still be overridden, as after an alias.
func refuseRepeats(cmd *cobra.Command) {
	cmd.LocalNonPersistentFlags().VisitAll(func(f *pflag.Flag) {
		if f.Value.Type() == "string" {
			f.Value = &single{Value: f.Value}
		}
	})
}

type single struct {
	pflag.Value
	given bool
}

func (s *single) Set(text string) error {
	if s.given && text != s.String() {
		return errors.New("it takes one value, and has been given another already")
	}
	s.given = true
	return s.Value.Set(text)
}
