package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/filetree"
	"github.com/terracefs/terrace/internal/report"
)

// inNamespace marks a path as the namespace's where it could also be a local one.
const inNamespace = "terrace:"

// fileCommands reach files over NFS, as the user who runs them, with no mount and no token.
func (a *app) fileCommands() []*cobra.Command {
	commands := []*cobra.Command{a.lsCommand(), a.catCommand(), a.cpCommand(), a.rmCommand()}
	for _, cmd := range commands {
		nfsFlag(cmd)
	}
	return commands
}

// nfsFlag adds the flag that dialShare reads.
func nfsFlag(cmd *cobra.Command) {
	cmd.Flags().String("nfs", "", "the mds's NFS `address` (or TERRACE_NFS; default: from the configuration)")
}

// dialShare connects to a share, or to a folder in one.
func (a *app) dialShare(cmd *cobra.Command, folder string, opts client.Options) (*client.Client, error) {
	flag, _ := cmd.Flags().GetString("nfs")
	address := strings.TrimRight(strings.TrimPrefix(cmp.Or(flag, os.Getenv("TERRACE_NFS")), "nfs://"), "/")
	if strings.Contains(address, "/") {
		return nil, report.BadInput("%q is not the mds's NFS address; write HOST or HOST:PORT, and leave the share to the path", address)
	}
	if address == "" {
		c, err := a.config()
		if err != nil {
			return nil, err
		}
		address = nfsAddress(c, folder)
	}
	c, err := client.Dial(cmd.Context(), address, folder, opts)
	if _, unreachable := errors.AsType[*net.OpError](err); unreachable {
		return nil, fmt.Errorf("cannot reach the mds (is it running? see --nfs): %w", filetree.Cause(err))
	}
	if err != nil {
		return nil, pathFailure(folder, err)
	}
	return c, nil
}

// pathFailure names a path as the user did. One that leads nowhere is bad input.
func pathFailure(shown string, err error) error {
	err = fmt.Errorf("%s: %w", plain(shown), filetree.Cause(err))
	for _, mistake := range []error{fs.ErrNotExist, fs.ErrInvalid, syscall.ENOTDIR, syscall.EISDIR, syscall.ENAMETOOLONG} {
		if errors.Is(err, mistake) {
			return report.InputError{Err: err}
		}
	}
	return err
}

// shares are those that one command has connected to.
type shares struct {
	app  *app
	cmd  *cobra.Command
	open map[string]*client.Client
}

// withShares returns the body of a command that reaches files.
func (a *app) withShares(run func(ctx context.Context, s *shares, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		signal.Ignore(syscall.SIGPIPE) // so that `mds cat | head` too closes its files and takes its leave
		s := &shares{a, cmd, make(map[string]*client.Client)}
		err := run(cmd.Context(), s, args)
		for _, c := range s.open {
			err = cmp.Or(err, c.Close())
		}
		if errors.Is(err, syscall.EPIPE) {
			return cli.ErrNotMet
		}
		return interrupted(cmd, err)
	}
}

// remote is a name in a share.
type remote struct {
	client *client.Client
	name   string
	path   string // in the namespace
}

func (r remote) join(name string) remote {
	return remote{r.client, path.Join(r.name, name), path.Join(r.path, name)}
}

// find takes a namespace path, with or without its prefix, or a path under a local mount.
func (s *shares) find(typed string) (remote, error) {
	if rest, ok := strings.CutPrefix(typed, inNamespace); ok || typed == "" {
		return s.at(rest)
	}
	table, _ := os.ReadFile("/proc/self/mountinfo") // without it, nothing is known to be mounted
	local, _ := filepath.Abs(typed)
	exported := exportedPath(string(table), local)
	if exported == "" {
		return s.at(typed)
	}
	r, err := s.at(exported)
	if err == nil && !r.sameAs(local) {
		err = report.BadInput("%s is on an NFS mount, and is no file of this mds; for a namespace path, write %sPATH", plain(typed), inNamespace)
	}
	return r, err
}

// sameAs keeps a path on a mount of another server from being taken for this one's.
func (r remote) sameAs(local string) bool {
	if r.name == "." {
		local += "/." // below a mount of the root, this has Linux mount the share
	}
	here, err := os.Lstat(local)
	if err != nil {
		return false
	}
	there, err := r.client.Lstat(r.name)
	return err == nil && here.Sys().(*syscall.Stat_t).Ino == there.Sys().(*syscall.Stat_t).Ino
}

func (s *shares) at(typed string) (r remote, err error) {
	if !path.IsAbs(typed) {
		return r, report.BadInput("%q is not a namespace path, which starts with its share, as in /ai/runs", typed)
	}
	r.path = path.Clean(typed)
	share, name, _ := strings.Cut(r.path[1:], "/")
	if r.name, r.client = cmp.Or(name, "."), s.open[share]; r.client == nil {
		if r.client, err = s.app.dialShare(s.cmd, "/"+share, client.Options{}); err == nil {
			s.open[share] = r.client
		}
	}
	return r, err
}

// found is a file that exists.
type found struct {
	remote
	info fs.FileInfo
}

// findAll looks at every path before anything is done, so that a mistake in one leaves all alone.
func (s *shares) findAll(typed []string, stat func(*client.Client, string) (fs.FileInfo, error)) (all []found, err error) {
	for _, arg := range typed {
		r, err := s.find(arg)
		if err != nil {
			return nil, err
		}
		info, err := stat(r.client, r.name)
		if err != nil {
			return nil, pathFailure(r.path, err)
		}
		all = append(all, found{r, info})
	}
	return all, nil
}
