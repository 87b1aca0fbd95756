package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	hookUp, hookDown = "up", "down"
	hookTimeout      = time.Minute
	hookInterval     = 100 * time.Millisecond
)

func (s *Server) runHook(verb string) error {
	if s.config.Failover.Hook == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), hookTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, s.config.Failover.Hook, verb)
	if g, found := s.config.Group(s.config.GroupName()); found {
		cmd.Args = append(cmd.Args, g.Name)
		for _, address := range g.Addresses {
			cmd.Args = append(cmd.Args, address.String())
		}
	}
	cmd.Env = slices.DeleteFunc(os.Environ(), isSecret) // what it prints may be logged
	cmd.WaitDelay = time.Second                         // for a child that keeps its output open
	if out, err := cmd.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("failover.hook: %s %s: %w: %q", cmd.Path, verb, err, strings.TrimSpace(string(out)))
	}
	return nil
}

// isSecret reports whether an entry of the environment gives access to the API, the volumes or the metadata.
func isSecret(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return slices.Contains([]string{
		"TERRACE_TOKEN", "PGPASSWORD", "PGSSLPASSWORD",
		"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN",
	}, name)
}

// takeAddress has the service address here for as long as the lease runs. An owner that is cut off from
// PostgreSQL cannot know whether a standby has taken over, so it lets go until it does.
func (s *Server) takeAddress() error {
	if s.config.Failover.Hook == "" {
		return nil
	}
	s.closers = append(s.closers, func() error { return s.runHook(hookDown) })
	if err := s.shared.Seat.Hold(); err != nil {
		return err
	}
	if err := s.runHook(hookUp); err != nil {
		return err
	}
	s.run("failover", func(ctx context.Context) error {
		tick := time.NewTicker(hookInterval)
		defer tick.Stop()
		for up := true; ; {
			select {
			case <-tick.C:
			case <-ctx.Done():
				return nil
			}
			if s.shared.Seat.Holds() == up {
				continue
			}
			up = !up
			if err := s.runHook(map[bool]string{true: hookUp, false: hookDown}[up]); err != nil {
				return err
			}
		}
	})
	return nil
}
