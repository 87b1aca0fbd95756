package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/manual"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestManual(t *testing.T) {
	for _, page := range manual.Pages(t) {
		for _, span := range page.Spans() {
			if err := manual.CheckUsage(rootCommand(), span); err != nil {
				t.Errorf("%s: `%s`: %v", page.Path, span, err)
			}
		}
		for _, block := range page.Blocks {
			for _, c := range block.Commands("mover") {
				t.Run(filepath.Base(page.Path), func(t *testing.T) { join(t, c) })
			}
		}
	}
}

// join runs a mover of the manual, with addresses and files of the test's own, until its mds has heard from it.
func join(t *testing.T, command manual.Command) {
	dir, r := t.TempDir(), rig.Rig{T: t}
	r.Must(command.Parse(rootCommand()))
	cert, key, tls := filepath.Join(dir, "cert"), filepath.Join(dir, "key"), ""
	testenv.Certificate(t, cert, key, 24*time.Hour, "127.0.0.1")
	if strings.Contains(command.String(), "--mds https://") {
		tls = ", cert_file: cert, key_file: key"
	}
	file := filepath.Join(dir, "terrace.yaml")
	r.Must(os.WriteFile(file, []byte(`{data: state, nfs: {listen: "127.0.0.1:0"}, api: {listen: "127.0.0.1:0"`+tls+`},
  mover: {enabled: no}, shares: {name: ai}, volumes: {url: fast, tier: nvme}}`), 0o600))
	c, err := config.Load(file)
	r.Must(err)
	mds, err := server.Start(server.Options{Config: c, Log: rig.Quiet})
	r.Must(err)
	defer func() { r.Must(mds.Close()) }()

	own := map[string]string{
		"--mds": c.API.Scheme() + "://" + mds.APIAddr.String(), "--listen": "127.0.0.1:0",
		"--token-file": access.Mover.File(c.Data), "--ca-file": cert, "--cert-file": cert, "--key-file": key,
	}
	args := slices.Clone(command.Words[1:])
	for i, arg := range command.Words[1:] {
		if strings.Contains(arg, "=") {
			t.Fatalf("write %s as two words, so that its value can be replaced", arg)
		} else if value, found := own[arg]; found {
			args[i+1] = value
		}
	}
	cmd := exec.Command("mover", args...)
	cmd.Dir, cmd.Env = dir, []string{"GORACE=atexit_sleep_ms=0"}
	log := filepath.Join(dir, "log")
	mover := testenv.StartLogged(t, cmd, log)
	testenv.Eventually(t, "the mover to report", func() bool {
		status, err := mds.Status()
		return mover.Exited() || err == nil && len(status.Movers) > 0
	})
	if mover.Signal(syscall.SIGTERM); mover.Wait() != 0 {
		t.Errorf("%s exited with the status %d:\n%s", command, mover.Wait(), testenv.Tail(log, 10))
	}
}
