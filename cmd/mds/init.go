package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/doctor"
	"github.com/terracefs/terrace/internal/report"
)

// setUp is what init prints.
type setUp struct {
	Written []string `json:"written"`
	// Commands are for each GPU host.
	Commands []string `json:"host_commands,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

func (a *app) initCommand() *cobra.Command {
	var cluster blueprint
	flags := cluster.flags()
	cmd := &cobra.Command{
		Use: "init [FOLDER]", Short: "Write a commented terrace.yaml and objectives.yaml", Args: cobra.MaximumNArgs(1),
		Long: "Write a commented terrace.yaml and objectives.yaml, in FOLDER, where --config says, or here. It overwrites nothing. " +
			"With --hosts and --network they describe that cluster, and it prints the export and mount lines for the hosts.",
		Example: "  mds init /etc/terrace --hosts 'gpu[01-08]' --network 10.0.0.0/24 --archive s3://bucket/terrace",
		RunE: func(_ *cobra.Command, args []string) (err error) {
			file := a.configPath()
			if len(args) > 0 || file == "" {
				file = filepath.Join(append(args, "terrace.yaml")...)
			}
			var result setUp
			samples, described := config.Samples(), false
			flags.VisitAll(func(f *pflag.Flag) { described = described || f.Changed })
			if described {
				if err := cluster.check(); err != nil {
					return err
				}
				samples[0].Data = cluster.configuration()
				samples[1].Data = bytes.ReplaceAll(samples[1].Data, []byte("path: /data/"), []byte("path: /"+firstShare+"/"))
				result = setUp{Commands: cluster.hostCommands(), Notes: cluster.notes()}
			}
			if result.Written, err = writeSamples(file, samples); err != nil {
				return err
			}
			return show(a, result, printSetUp)
		},
	}
	cmd.Flags().AddFlagSet(flags)
	return cmd
}

func printSetUp(w io.Writer, s setUp) {
	printAll(w, "wrote ", s.Written)
	printAll(w, "note: ", s.Notes)
	fmt.Fprintln(w, "Next: mds serve --config", plain(doctor.Quote(s.Written[0])))
	if len(s.Commands) > 0 {
		fmt.Fprintln(w, "Then on each host, as root and with its NFS server running:")
		printAll(w, "  ", s.Commands)
		fmt.Fprintln(w, "Then, here and on a host: mds doctor")
	}
}

// writeSamples writes both files or neither.
func writeSamples(configFile string, samples []config.Sample) (written []string, err error) {
	dir := filepath.Dir(configFile)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	for i, sample := range samples {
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
