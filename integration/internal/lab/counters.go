package lab

import (
	"fmt"
	"path"
	"strconv"
	"strings"
	"testing"
)

// Mount is an NFS mount in a guest.
type Mount struct {
	Guest *Guest
	Dir   string
}

// Mount mounts source (HOST:/PATH) at dir with `-o vers=4.2` and any further options.
func (g *Guest) Mount(t testing.TB, source, dir string, options ...string) Mount {
	t.Helper()
	g.Run(t, Command("mkdir", "-p", dir)+"\n"+
		Command("mount", "-t", "nfs", "-o", strings.Join(append([]string{"vers=4.2"}, options...), ","), source, dir))
	return Mount{Guest: g, Dir: dir}
}

// Path returns the guest's path for a name under the mount.
func (m Mount) Path(name string) string { return path.Join(m.Dir, name) }

// MountStats are a mount's counters. With LOCALIO, the pNFS counts rise and READ and WRITE do not.
type MountStats struct {
	FlexFiles  bool // whether the mount uses that layout type
	PNFSReads  int64
	PNFSWrites int64
	// Ops counts RPCs by name, such as "READ". It includes those sent to data servers.
	Ops map[string]int64
	// Errors counts those that failed.
	Errors map[string]int64
}

// Stats reads the mount's counters.
func (m Mount) Stats(t testing.TB) MountStats {
	t.Helper()
	stats, err := ParseMountStats(m.Guest.Run(t, "cat /proc/self/mountstats"), m.Dir)
	if err != nil {
		t.Fatalf("%s: mountstats of %s: %v", m.Guest.Name, m.Dir, err)
	}
	return stats
}

// Since returns what was counted after before.
func (s MountStats) Since(before MountStats) MountStats {
	ops, errs := map[string]int64{}, map[string]int64{}
	for op, n := range s.Ops {
		ops[op], errs[op] = n-before.Ops[op], s.Errors[op]-before.Errors[op]
	}
	return MountStats{s.FlexFiles, s.PNFSReads - before.PNFSReads, s.PNFSWrites - before.PNFSWrites, ops, errs}
}

// ParseMountStats finds the mount at dir in the text of /proc/self/mountstats.
func ParseMountStats(text, dir string) (MountStats, error) {
	_, section, found := strings.Cut(text, " mounted on "+dir+" with fstype nfs")
	if !found {
		return MountStats{}, fmt.Errorf("no NFS mount there in:\n%s", text)
	}
	section, _, _ = strings.Cut(section, "\ndevice ")
	head, perOp, _ := strings.Cut(section, "per-op statistics")
	events, err := counters(head, "events:", 27)
	if err != nil {
		return MountStats{}, err
	}
	stats := MountStats{
		FlexFiles: strings.Contains(head, "pnfs=LAYOUT_FLEX_FILES"),
		PNFSReads: events[25], PNFSWrites: events[26], Ops: map[string]int64{}, Errors: map[string]int64{},
	}
	for line := range strings.Lines(perOp) {
		if op, _, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			numbers, err := counters(line, op+":", 9)
			if err != nil {
				return MountStats{}, err
			}
			stats.Ops[op], stats.Errors[op] = numbers[0], numbers[8]
		}
	}
	// A missing line must not pass for a count of zero.
	for _, op := range []string{"READ", "WRITE"} {
		if _, ok := stats.Ops[op]; !ok {
			return MountStats{}, fmt.Errorf("no %s line in:\n%s", op, section)
		}
	}
	return stats, nil
}

// KnfsdStats are the bytes of file data that a guest's knfsd has served. LOCALIO adds nothing to them.
type KnfsdStats struct {
	BytesRead    int64
	BytesWritten int64
}

// Knfsd reads the counters of the guest's NFS server. For a container, that is its host's.
func (g *Guest) Knfsd(t testing.TB) KnfsdStats {
	t.Helper()
	io, err := counters(g.Run(t, "cat /proc/1/net/rpc/nfsd"), "io", 2)
	if err != nil {
		t.Fatalf("%s: knfsd's counters: %v", g.Name, err)
	}
	return KnfsdStats{io[0], io[1]}
}

// Since returns what was counted after before.
func (s KnfsdStats) Since(before KnfsdStats) KnfsdStats {
	return KnfsdStats{s.BytesRead - before.BytesRead, s.BytesWritten - before.BytesWritten}
}

// counters returns the first n numbers on the line that starts with label.
func counters(text, label string, n int) ([]int64, error) {
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) <= n || fields[0] != label {
			continue
		}
		numbers := make([]int64, n)
		for i := range numbers {
			var err error
			if numbers[i], err = strconv.ParseInt(fields[i+1], 10, 64); err != nil {
				return nil, fmt.Errorf("line %q: %w", label, err)
			}
		}
		return numbers, nil
	}
	return nil, fmt.Errorf("no line %q with %d numbers in:\n%s", label, n, text)
}
