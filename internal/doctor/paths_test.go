package doctor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestJudgeTrip(t *testing.T) {
	const n, all = probeFiles, probeFiles * probeSize
	for _, c := range []struct {
		trip    trip
		localio string // the module's parameter
		want    string
	}{
		{trip{byLayout: n}, "Y", "ok host-match, ok localio, ok pnfs"},
		{trip{byLayout: 900}, "Y", "ok host-match, ok localio, ok pnfs"},
		{trip{byLayout: n, calls: n, served: all}, "", "ok host-match, ok pnfs, warning localio: Boot Linux 6.12"},
		{trip{byLayout: n, calls: n, served: all}, "N", "ok host-match, ok pnfs, warning localio: Run: echo Y >/s"},
		{trip{byLayout: n, calls: n, served: all}, "Y", "ok host-match, ok pnfs, warning localio: Unmount all of "},
		{trip{byLayout: n, calls: n / 2}, "Y", "ok localio, ok pnfs, problem host-match: In terrace.yaml"},
		{trip{byLayout: n, calls: n}, "Y", "ok pnfs, problem host-match: In terrace.yaml, skipped localio"},
		{trip{byLayout: n, calls: n, served: 50 * all}, "Y", "ok pnfs, skipped host-match, skipped localio"},
		{trip{byLayout: 900, calls: 900, served: all}, "Y", "ok pnfs, skipped host-match, skipped localio"},
		{trip{calls: n}, "Y", "problem pnfs: See in `mds sta, skipped host-match, skipped localio"},
	} {
		h := &host{Host: Host{Root: t.TempDir()}, notes: new(notes)}
		h.exporting.Store(true)
		if file := h.Root + localIOParameter; c.localio != "" {
			if os.MkdirAll(filepath.Dir(file), 0o755) != nil || os.WriteFile(file, []byte(c.localio+"\n"), 0o644) != nil {
				t.Fatal("cannot write ", file)
			}
		}
		h.judgeTrip("/mnt/ai", c.trip)
		var got []string
		for _, f := range h.all {
			got = append(got, strings.TrimSuffix(f.Level+" "+f.Check+": "+f.Fix[:min(len(f.Fix), 15)], ": "))
		}
		if slices.Sort(got); strings.Join(got, ", ") != c.want {
			t.Errorf("%+v with LOCALIO %q gives %q, want %s", c.trip, c.localio, got, c.want)
		}
	}
}
