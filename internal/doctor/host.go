package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/exam"
	"github.com/terracefs/terrace/internal/report"
)

// Host checks the machine that it runs on.
type Host struct {
	// Root is put before every path. It is empty except in tests.
	Root string
	// Folder, if not empty, is where on a mount the probes are written in place of its top.
	Folder string
	// Patience bounds a diagnosis.
	Patience time.Duration
	// Ask gets the diagnosis of the mds. If it is nil, Unasked says why.
	Ask     func(context.Context) (report.Diagnosis, error)
	Unasked error
}

// host is one run of a Host.
type host struct {
	Host
	*notes
	// exporting says that one of the machine's exports is a volume.
	exporting atomic.Bool
}

// Diagnose returns the machine's findings together with those of the mds.
func (h Host) Diagnose(ctx context.Context) (report.Diagnosis, error) {
	ctx, cancel := context.WithTimeout(ctx, h.Patience)
	defer cancel()
	run := &host{Host: h, notes: new(notes)}
	mounts := parseMountStats(run.read("/proc/self/mountstats"))
	if h.Folder != "" && holder(mounts, h.Folder) == "" {
		return report.Diagnosis{}, report.BadInput("%q is not on an NFSv4 mount of Terrace", h.Folder)
	}
	var fromMDS *report.Diagnosis
	var asking sync.WaitGroup
	asking.Go(func() { fromMDS = run.ask(ctx) })
	run.checkExports(ctx)
	run.checkMounts(ctx, mounts)
	asking.Wait()
	if fromMDS == nil {
		run.admitGaps(len(mounts) > 0)
		return run.diagnosis(), nil
	}
	return merge(run.diagnosis(), *fromMDS), nil
}

// admitGaps names the checks that the mds would have made, and this machine could not.
func (h *host) admitGaps(mounted bool) {
	if !h.exporting.Load() {
		h.skip(noVolume, nil, checkExports, checkSquash, checkFolders)
	}
	if !mounted {
		h.skip(noMount, nil, checkClock, checkMatch, checkNconnect, checkPorts)
	}
	if h.Ask == nil && !mounted && !h.exporting.Load() {
		h.add(problem(checkMDS, "Nothing could be checked: no mds is known, and this machine has no mount and no volume.",
			"On the machine of the mds, give --config. On a GPU host, run the lines that `mds init` printed."))
	}
}

// read returns nothing for a file that cannot be read.
func (h *host) read(path string) string {
	text, _ := os.ReadFile(h.Root + path)
	return string(text)
}

func (h *host) ask(ctx context.Context) *report.Diagnosis {
	why := "The mds was not asked. Run this on its machine as root, or set TERRACE_API and TERRACE_TOKEN_FILE."
	if h.Ask == nil {
		h.record(skipped(checkMDS, why), fmt.Sprint(h.Unasked), nil)
	} else if d, err := h.Ask(ctx); err == nil {
		return &d
	} else {
		why = "The mds did not answer."
		h.record(problem(checkMDS, "The mds does not answer, or refuses.",
			"Start it with `mds serve`, or correct --config, TERRACE_API or the token. On a standby, ask the owner."), err.Error(), nil)
	}
	h.skip(why, nil, checkVolumes, checkS3, checkMovers, checkNames)
	return nil
}

var async = problem(checkExports, "The export is async: it acknowledges data that a power cut would lose.", reexport("async", "sync"))

func (h *host) checkExports(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, h.Patience/2) // a dead disk must leave the mounts their turn
	defer cancel()
	var looking sync.WaitGroup
	for dir, entries := range parseExports(h.read("/var/lib/nfs/etab")) {
		looking.Go(func() {
			volumes, err := within(ctx, func() ([]string, error) { return h.volumesIn(dir), nil })
			if err != nil {
				h.addSeen(problem(checkVolumes, "An exported folder of this machine does not answer.", "Look at its disk: dmesg"), dir, err)
			}
			if len(volumes) > 0 {
				h.exporting.Store(true)
				h.judgeOptions(dir, entries)
			}
			for _, volume := range volumes {
				h.checkFolders(ctx, volume)
			}
		})
	}
	looking.Wait()
}

const noVolume = "No export of this machine has a volume's marker. The mds writes that once it can."

// volumesIn finds the volumes at an export's top, or one level down.
func (h *host) volumesIn(dir string) (volumes []string) {
	const mostEntries = 256
	marked := func(dir string) bool {
		// Another user's marker could have root told to change the owner of any folder.
		marker, err := exam.Lstat(filepath.Join(h.Root, dir, exam.MarkerName))
		return err == nil && (marker.UID == 0 || int(marker.UID) == os.Geteuid())
	}
	if marked(dir) {
		return []string{dir}
	}
	f, err := os.Open(h.Root + dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.ReadDir(mostEntries)
	for _, entry := range entries {
		if below := filepath.Join(dir, entry.Name()); entry.IsDir() && marked(below) {
			volumes = append(volumes, below)
		}
	}
	return volumes
}

func (h *host) judgeOptions(dir string, entries []options) {
	good, rooted, writable := true, false, false
	for _, o := range entries {
		for flag, fault := range map[string]outcome{"async": async, "insecure": insecure, "subtree_check": subtree} {
			if o.has(flag) {
				h.add(fault, dir)
				good = false
			}
		}
		// Only the mds and the movers need root, and they may have an entry of their own.
		rooted = rooted || o.has("no_root_squash") && !o.has("all_squash")
		writable = writable || o.has("rw")
	}
	h.either(!rooted, squashed, ok(checkSquash, "The export has no_root_squash."), dir)
	if !writable {
		h.add(readOnly, dir)
	} else if good {
		h.add(ok(checkExports, "The export is rw, sync, secure and no_subtree_check."), dir)
	}
}

func (h *host) checkFolders(ctx context.Context, dir string) {
	found, err := within(ctx, func() (exam.Volume, error) { return exam.LocalFolders(h.Root + dir) })
	if err != nil {
		h.addSeen(skipped(checkFolders, hiddenFolders), dir, err)
		return
	}
	h.judgeFolders(dir, dir, found, 0)
}

// holder returns the mount point of Terrace's that holds a path, or "".
func holder(mounts []mount, path string) (dir string) {
	for _, m := range mounts {
		if path != "" && strings.HasPrefix(path+"/", strings.TrimSuffix(m.dir, "/")+"/") && len(m.dir) > len(dir) {
			dir = m.dir
		}
	}
	return dir
}
