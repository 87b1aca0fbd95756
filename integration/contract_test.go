package integration

import (
	"os"
	"os/exec"
	"testing"

	"github.com/terracefs/terrace/integration/internal/lab"
)

func TestVolumeContractOnKnfsd(t *testing.T) {
	t.Parallel()
	lab.Run(t, lab.Options{Guests: 1}, func(t *testing.T, l *lab.Lab) {
		host := l.Guest(1)
		host.Export(t)
		host.Run(t, "mkdir /nvme/contract")
		cmd := exec.Command(l.BuildTests(t, "./internal/tiers"), "-test.v", "-test.timeout=5m", "-test.run=^TestContract$/^export$")
		cmd.Dir = "../internal/tiers"
		cmd.Env = append(os.Environ(), "TERRACE_TEST_EXPORT=nfs://"+host.Address+"/nvme/contract")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		if served := host.Knfsd(t); served.BytesRead == 0 || served.BytesWritten == 0 {
			t.Errorf("the contract did not reach knfsd: %+v", served)
		}
	})
}
