package integration

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// recoverByHand runs the scripts in the manual's section "By hand", for a loose and a packed copy on each kind of volume.
func (a *adoption) recoverByHand(t *testing.T) {
	_, section, _ := strings.Cut(string(must(os.ReadFile("../docs/export.md"))(t)), "\n## By hand\n")
	scripts := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1)
	if len(scripts) != 3 {
		t.Fatalf("the section has %d scripts, want those for a folder, a bucket and the check", len(scripts))
	}
	fromFolder, fromBucket, check := scripts[0][1], scripts[1][1], scripts[2][1]
	scratch := regexp.MustCompile(`name: scratch, url: "(.*?)"`).FindSubmatch(must(os.ReadFile(a.Path("terrace.yaml")))(t))
	volumes := map[string]struct{ root, script string }{
		"scratch": {string(scratch[1]), fromFolder}, "filer": {a.NASDir, fromFolder}, "archive": {a.endpoint + "/terrace/x", fromBucket},
	}

	const write = "mkdir hand; seq 300000 >hand/large; seq 100 >hand/small; seq 200 >hand/other"
	local := t.TempDir()
	shell(t, local, write)
	a.gpu1.sh(t, write)
	a.Apply(t, "{name: everywhere, path: /ai/hand, place_on: [scratch, filer, archive], pack: true}")
	a.Wait(t, "/ai/hand")
	backup := a.fromBackup(t)

	var recovered []string
	for line := range strings.Lines(a.admin(t, "export", "/ai/hand", backup, "--list")) {
		f := strings.Split(strings.TrimSpace(line), "\t")
		volume, reachable := volumes[f[1]]
		if !reachable {
			continue
		}
		// As in an admin's shell, head may end a pipe early.
		shell(t, local, "set +o pipefail; rm -f recovered\n"+volume.script+check+"cmp recovered "+strings.TrimPrefix(f[6], "/ai/"),
			append(a.Env(), "AWS_REGION=", "ROOT="+volume.root, "OBJECT="+f[2], "OFFSET="+f[3], "LENGTH="+f[4], "CHECKSUM="+f[5])...)
		if packed := f[3] != "0"; packed == (f[6] == "/ai/hand/large") {
			t.Errorf("want just the small files in packs: %s", line)
		} else if packed && f[1] != "archive" {
			shell(t, local, `tar -xOf "$PACK" "ai/$NAME" | cmp - "$NAME"`, "PACK="+volume.root+"/"+f[2], "NAME="+strings.TrimPrefix(f[6], "/ai/"))
		}
		recovered = append(recovered, f[1]+f[6])
	}
	if slices.Sort(recovered); len(slices.Compact(recovered)) != 3*len(volumes) {
		t.Errorf("want three files from each volume, got %q", recovered)
	}
}
