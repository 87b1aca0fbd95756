package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use: "init [FOLDER]", Short: "Write a commented terrace.yaml and objectives.yaml", Args: cobra.MaximumNArgs(1),
		Long: "Write a commented terrace.yaml and objectives.yaml, in FOLDER, where --config says, or here. It overwrites nothing.",
		RunE: func(_ *cobra.Command, args []string) error {
			file := a.configPath()
			if len(args) > 0 || file == "" {
				file = filepath.Join(append(args, "terrace.yaml")...)
			}
			written, err := writeSamples(file)
			if err != nil {
				return err
			}
			return show(a, map[string][]string{"written": written}, func(w io.Writer, _ map[string][]string) {
				printAll(w, "wrote ", written)
				fmt.Fprintln(w, "Next: mds serve --config", plain(file))
			})
		},
	}
}

// writeSamples writes both files or neither.
func writeSamples(configFile string) (written []string, err error) {
	dir := filepath.Dir(configFile)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	for i, sample := range config.Samples() {
		path := filepath.Join(dir, sample.Name)
		if i == 0 {
			path = configFile
		}
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err == nil {
			written = append(written, path)
			_, err = f.Write(sample.Data)
			err = errors.Join(err, f.Close())
		} else if errors.Is(err, os.ErrExist) {
			err = report.BadInput("%s exists already, and init overwrites nothing", path)
		}
		if err != nil {
			for _, path := range written {
				err = errors.Join(err, os.Remove(path))
			}
			return nil, err
		}
	}
	return written, nil
}
