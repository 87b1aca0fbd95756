package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/report"
)

func (a *app) catCommand() *cobra.Command {
	return &cobra.Command{
		Use: "cat PATH...", Short: "Print files, with no mount", Args: cobra.MinimumNArgs(1),
		Example: "  mds cat /ai/runs/7/log",
		RunE: a.withShares(func(ctx context.Context, s *shares, args []string) error {
			all, err := s.findAll(args, (*client.Client).Stat)
			if err != nil {
				return err
			}
			emit := catFile
			if a.json {
				emit = catAsJSON
			}
			for _, f := range all {
				if f.info.IsDir() {
					return pathFailure(f.path, syscall.EISDIR)
				}
			}
			for _, f := range all {
				if err := emit(ctx, os.Stdout, f.remote); err != nil {
					return err
				}
			}
			return nil
		}),
	}
}

func catFile(ctx context.Context, out io.Writer, r remote) error {
	f, err := r.client.Open(r.name)
	if err != nil {
		return pathFailure(r.path, err)
	}
	defer f.Close()
	for buf := make([]byte, 1<<20); ctx.Err() == nil; {
		n, err := f.Read(buf)
		if _, err := out.Write(buf[:n]); err != nil {
			return err
		}
		if err == io.EOF { //nolint:errorlint // Read returns it bare
			return nil
		} else if err != nil {
			return pathFailure(r.path, err)
		}
	}
	return ctx.Err()
}

// catAsJSON prints one object for the file, with its bytes in base64.
func catAsJSON(ctx context.Context, out io.Writer, r remote) error {
	name, err := json.Marshal(report.Path(r.path))
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(out)
	fmt.Fprintf(buffered, `{"path":%s,"base64":"`, name)
	encoder := base64.NewEncoder(base64.StdEncoding, buffered)
	if err := cmp.Or(catFile(ctx, encoder, r), encoder.Close()); err != nil {
		return err
	}
	fmt.Fprintln(buffered, `"}`)
	return buffered.Flush()
}
