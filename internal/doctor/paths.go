package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/terracefs/terrace/internal/exam"
)

// A host that was not matched has its files spread by chance, so one file would prove little.
const (
	probeFiles = 16
	probeSize  = 4096
)

// trip is what the kernel counted while the probes were written, each with one write.
type trip struct {
	byLayout int64 // writes on the mount that went by pNFS
	calls    int64 // writes on the mount that took an RPC, to whichever server
	served   int64 // bytes that this machine's NFS server took in
	// ahead is how far this machine's clock is ahead of that of the mds.
	ahead time.Duration
}

// crowded reports whether other writes were counted too: on the mount, or where it matters, to this machine's server.
func (t trip) crowded() bool {
	return t.byLayout > probeFiles || t.calls > probeFiles || t.calls > 0 && t.served > t.calls*probeSize
}

// checkPaths writes to a mount, and sees which way the bytes go.
func (h *host) checkPaths(ctx context.Context, m mount, folder string) {
	here := []string{m.dir}
	if !m.flexFiles {
		h.add(problem(checkPNFS, "The kernel has no Flex Files driver for the mount, so every byte goes through the mds.",
			"Run: modprobe nfs_layout_flexfiles (if it is missing, install the kernel's extra modules). "+remount), m.dir)
		h.skip("The mount has no pNFS.", here, checkMounts, checkLocalIO, checkMatch, checkClock)
		return
	}
	rest := []string{checkPNFS, checkLocalIO, checkMatch, checkClock}
	if m.options.has("noresvport") {
		h.skip("A probe could hang on a mount with noresvport.", here, append(rest, checkMounts)...)
		return
	}
	switch t, err := within(ctx, func() (trip, error) { return h.travel(ctx, m.dir, folder) }); {
	case errors.Is(err, errSilent):
		h.add(problem(checkMounts, "A write to the mount hangs.",
			"Run `mds doctor` on the machine of the mds. If that finds nothing, see that this host can reach the mds and every export."), m.dir)
		h.skip("The mount hangs.", here, rest...)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EROFS):
		const why = "No probe could be written. Name a folder that this user may write to: mds doctor FOLDER"
		h.addSeen(skipped(checkMounts, why), m.dir, err)
		h.skip(why, here, rest...)
	case err != nil:
		h.addSeen(problem(checkMounts, "A write to the mount fails.",
			"See in `mds status` that a volume is up and has room, and in `df` that the share is within its quota."), m.dir, err)
		h.skip("The mount takes no writes.", here, rest...)
	default:
		h.add(ok(checkMounts, "The mount takes writes."), m.dir)
		h.judgeClock(m.dir, t.ahead)
		h.judgeTrip(m.dir, t)
	}
}

// travel tries again if others write too, since they may pause.
func (h *host) travel(ctx context.Context, dir, folder string) (t trip, err error) {
	const tries = 3
	for range tries {
		before := h.counters(dir)
		var ahead time.Duration
		for i := 0; i < probeFiles && err == nil; i++ {
			if err = ctx.Err(); err == nil {
				ahead, err = writeProbe(h.Root + folder)
			}
		}
		after := h.counters(dir)
		t = trip{after.byLayout - before.byLayout, after.calls - before.calls, after.served - before.served, ahead}
		if err != nil || !t.crowded() {
			break
		}
	}
	return t, err
}

func (h *host) counters(dir string) trip {
	t := trip{served: parseServedWrites(h.read("/proc/net/rpc/nfsd"))}
	for _, m := range parseMountStats(h.read("/proc/self/mountstats")) {
		if m.dir == dir {
			t.byLayout, t.calls = m.pnfsWrites, m.writeCalls
		}
	}
	return t
}

// writeProbe makes a file, writes to it and removes it. It returns how far the clock is ahead of that of the mds.
// O_DIRECT makes it one write, and leaves no dirty page that would keep the process from exiting if the mount hangs.
func writeProbe(folder string) (ahead time.Duration, err error) {
	name := filepath.Join(folder, exam.ProbePrefix+rand.Text())
	before := time.Now()
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_DIRECT, 0o600)
	if err != nil {
		return 0, err
	}
	info, err := f.Stat()
	if err == nil {
		ahead = -exam.Ahead(info.ModTime(), before, time.Now())
		_, err = f.Write(make([]byte, probeSize))
	}
	return ahead, errors.Join(err, f.Close(), os.Remove(name))
}

const crowded = "Other writes to the mount hid the probe's. Run this again when the host is quiet."

func (h *host) judgeTrip(dir string, t trip) {
	here := []string{dir}
	if t.byLayout < probeFiles {
		through := warning(checkPNFS, "Writes go through the mds, as they do to a folder volume or when the client fails to reach an export.",
			"See in `mds status` that an export is up, has room and is not paused, and that this host can reach its port 2049.")
		if h.exporting.Load() {
			through = problem(through.check, through.text, through.fix)
		}
		h.add(through, dir)
		h.skip("Writes do not go by pNFS.", here, checkLocalIO, checkMatch)
		return
	}
	h.add(ok(checkPNFS, "Writes go straight to the volumes."), dir)
	if !h.exporting.Load() {
		h.skip(noVolume, here, checkLocalIO, checkMatch)
		return
	}
	// A write that took no RPC stayed here, and so did one that this machine's server took in.
	switch left := t.calls*probeSize > t.served; {
	case t.crowded() && t.calls > 0:
		h.add(skipped(checkMatch, crowded), dir)
	case left:
		name, _ := os.Hostname()
		h.add(problem(checkMatch, "This host's writes go to other hosts. The mds has not matched it to its volume, unless that is down, paused or full.",
			fmt.Sprintf("In terrace.yaml, add `aliases: [%s]` to this host's volume, and restart the mds.", name)), dir)
	default:
		h.add(ok(checkMatch, "This host's writes stay on its own disk."), dir)
	}
	h.judgeLocalIO(dir, t)
}

const localIOParameter = "/sys/module/nfs/parameters/localio_enabled"

func (h *host) judgeLocalIO(dir string, t trip) {
	const slow = "so the host reaches its own disk through its NFS server."
	switch enabled := strings.TrimSpace(h.read(localIOParameter)); {
	case t.calls < probeFiles:
		h.add(ok(checkLocalIO, "Writes to this host's disk take no RPC."), dir)
	case enabled == "":
		h.add(warning(checkLocalIO, "The kernel has no LOCALIO, "+slow, "Boot Linux 6.12 or later, built with CONFIG_NFS_LOCALIO=y."), dir)
	case enabled != "Y":
		h.add(warning(checkLocalIO, "LOCALIO is switched off, "+slow, "Run: echo Y >"+localIOParameter+". "+remount), dir)
	case t.crowded():
		h.add(skipped(checkLocalIO, crowded), dir)
	case t.served < probeSize:
		h.add(skipped(checkLocalIO, "No write went to this host's disk."), dir)
	default:
		h.add(warning(checkLocalIO, "LOCALIO is on but not in use, "+slow+" Linux tries it only when it connects.", remount), dir)
	}
}
