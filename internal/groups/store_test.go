package groups_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

func TestStores(t *testing.T) {
	t.Parallel()
	each(t, map[string]func(*site){"hook": tellsTheHookItsGroup, "another cluster": refusesAnotherClustersSchema})
}

func tellsTheHookItsGroup(s *site) {
	syscall.ForkLock.RLock() // a child that had the script open would keep it from running
	err := os.WriteFile(filepath.Join(s.dir, "hook"), []byte("#!/bin/sh\necho \"$@\" >>\"$0.$2\"\n"), 0o700)
	syscall.ForkLock.RUnlock()
	s.must(err)
	s.text += "failover: {hook: hook}\n"
	s.start()
	s.east.awaitWarning("no standby is waiting for the group east")
	s.east.stop()
	calls, err := os.ReadFile(filepath.Join(s.dir, "hook.east"))
	s.must(err)
	s.says(string(calls), fmt.Sprintf("down east %[1]s\nup east %[1]s\ndown east %[1]s\n", s.east.config().Groups[1].Addresses[0]))
}

func refusesAnotherClustersSchema(s *site) {
	s.start()
	s.east.stop()
	url := string(s.main.config().Store)
	_, err := testenv.Query(url, "UPDATE terrace_east.cluster SET id = 'OTHER'")
	s.must(err)
	s.says(s.east.refusal(s.ctx()), "is of the cluster OTHER")

	// With nothing to be read in main's database, it goes by what it has kept.
	_, err = testenv.Query(url, "UPDATE terrace.cluster SET id = ''")
	s.must(err)
	s.says(s.east.refusal(s.ctx()), "is of the cluster OTHER")
	epoch, err := testenv.Query(url, "SELECT 'epoch ' || epoch FROM terrace_east.seats")
	s.must(err)
	s.says(epoch, "epoch 1")
}
