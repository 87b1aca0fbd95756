package demo

import (
	"context"
	_ "embed" // for the cluster's two files
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/certs"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/tiers"
)

var (
	//go:embed terrace.yaml
	configText string
	//go:embed objectives.yaml
	objectivesText string
)

// cluster is an mds and its hosts, all in this process and in one temporary folder.
type cluster struct {
	dir     string
	logFile *os.File
	log     *slog.Logger
	config  *config.Config
	mds     *server.Server
	// admin is how the demo learns what has happened: by the API, as any command does.
	admin *api.Client
	hosts []*host
}

// start leaves to close whatever it has made, even if it fails.
func (c *cluster) start(ctx context.Context) (err error) {
	if c.dir, err = os.MkdirTemp("", "terrace-demo-"); err != nil {
		return fmt.Errorf("%w; set TMPDIR to a folder that you can write in", err)
	}
	if err := c.startMDS(); err != nil {
		return err
	}
	err = c.until(ctx, "the volumes to answer", func(s report.Status) bool {
		return !slices.ContainsFunc(s.Volumes, func(v report.Volume) bool { return v.State != report.Up })
	})
	if err != nil {
		return err
	}
	for _, spec := range c.config.Volumes {
		if spec.Tier != tiers.NVMe {
			continue
		}
		h := &host{name: spec.Name, disk: spec.URL}
		c.hosts = append(c.hosts, h)
		if err := h.boot(ctx, c); err != nil {
			return err
		}
	}
	return c.until(ctx, "the movers to report", func(s report.Status) bool { return len(s.Movers) == len(c.hosts) })
}

func (c *cluster) startMDS() (err error) {
	if c.logFile, err = os.Create(filepath.Join(c.dir, "log")); err != nil {
		return err
	}
	c.log = slog.New(slog.NewTextHandler(c.logFile, nil))
	file := filepath.Join(c.dir, "terrace.yaml")
	err = errors.Join(
		os.WriteFile(file, []byte(configText), 0o600),
		os.WriteFile(filepath.Join(c.dir, "objectives.yaml"), []byte(objectivesText), 0o600),
	)
	if err != nil {
		return err
	}
	if c.config, err = config.Load(file); err != nil {
		return err
	}
	// Probes are more frequent than usual, so that nobody has to watch a loss go unnoticed.
	if c.mds, err = server.Start(server.Options{Config: c.config, Log: c.log, ProbeInterval: 500 * time.Millisecond}); err != nil {
		return err
	}
	if c.admin, err = c.connect(access.Admin); err != nil {
		return err
	}
	// With the ports that it was given, the file leads other commands to this mds.
	text := configText
	for _, address := range []fmt.Stringer{c.mds.NFSAddr, c.mds.APIAddr} {
		text = strings.Replace(text, `"127.0.0.1:0"`, `"`+address.String()+`"`, 1)
	}
	return os.WriteFile(file, []byte(text), 0o600)
}

// connect goes by the role's file, so that a rotation is followed.
func (c *cluster) connect(role access.Role) (*api.Client, error) {
	token, err := access.FromFile(role.File(c.config.Data))
	if err != nil {
		return nil, err
	}
	return api.Connect(c.mds.APIAddr.String(), token, certs.Trust{})
}

// dashboard returns an address that signs in, with the token that can only look.
func (c *cluster) dashboard() (string, error) {
	token, err := access.FromFile(access.ReadOnly.File(c.config.Data))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("http://%s/#token=%s", c.mds.APIAddr, token.Token()), nil
}

// close stops everything, and removes the folder.
func (c *cluster) close() (err error) {
	for _, h := range c.hosts {
		err = errors.Join(err, h.halt())
	}
	if c.mds != nil {
		err = errors.Join(err, c.mds.Close())
	}
	if c.logFile != nil {
		_ = c.logFile.Close() // it is about to be removed
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}

// until waits for the status to meet a condition.
func (c *cluster) until(ctx context.Context, what string, met func(report.Status) bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var warnings []string
	for ctx.Err() == nil {
		status, err := c.admin.Status(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil || met(status):
			return err
		default:
			warnings = status.Warnings
			nap.Sleep(ctx, 20*time.Millisecond)
		}
	}
	return errors.New(strings.Join(append([]string{"gave up waiting for " + what}, warnings...), "; "))
}

// wait is `mds wait`: until a path is safe, or else aligned.
func (c *cluster) wait(ctx context.Context, path string, safe bool) error {
	outcome, err := c.admin.Wait(ctx, path, safe, patience)
	if err == nil && !outcome.Met {
		err = fmt.Errorf("gave up waiting for %s: %s", path, outcome.Reason)
	}
	return err
}
