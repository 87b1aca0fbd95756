package doctor

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/terracefs/terrace/internal/mountinfo"
)

const noMount = "This machine has no NFSv4 mount of Terrace. Run `mds doctor` on a GPU host."

func (h *host) checkMounts(ctx context.Context, mounts []mount) {
	if len(mounts) == 0 {
		h.skip(noMount, nil, checkMounts, checkPNFS, checkLocalIO, checkReadAhead)
		return
	}
	// Mounts of one share have one device, and with it one set of options and counters.
	devices, byDevice, chosen := map[string]string{}, map[string]mount{}, holder(mounts, h.Folder)
	for _, m := range mountinfo.Parse(h.read("/proc/self/mountinfo")) {
		devices[m.Point] = m.Device
	}
	for _, m := range mounts {
		if _, known := byDevice[devices[m.dir]]; !known || m.dir == chosen {
			byDevice[devices[m.dir]] = m
		}
	}
	var probing sync.WaitGroup
	for device, m := range byDevice {
		h.either(m.options.has("noresvport"), noResvPort, resvPort, m.dir)
		h.either(m.options.number("nconnect") < 2, oneConnection, manyConnections, m.dir)
		h.checkReadAhead(m, device)
		folder := m.dir
		if m.dir == chosen {
			folder = h.Folder
		}
		probing.Go(func() { h.checkPaths(ctx, m, folder) })
	}
	probing.Wait()
}

func (h *host) checkReadAhead(m mount, device string) {
	switch text := strings.TrimSpace(h.read("/sys/class/bdi/" + device + "/read_ahead_kb")); {
	case text == "":
		h.add(skipped(checkReadAhead, "/sys/class/bdi does not show the mount."), m.dir)
	case integer(text) < leastReadAheadKB:
		now, later := ReadAheadCommands(Quote(m.dir))
		h.addSeen(warning(checkReadAhead, "The read-ahead is too small for loading a model by mmap, which then waits for many small reads.",
			"Run: "+now+"; "+later), m.dir, fmt.Errorf("%s KiB", text))
	default:
		h.add(ok(checkReadAhead, fmt.Sprintf("The read-ahead is at least %d KiB.", leastReadAheadKB)), m.dir)
	}
}
