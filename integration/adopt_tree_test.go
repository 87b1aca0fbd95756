package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// realTree is a tree of source code.
type realTree struct {
	// unpack is a script that puts it in the current folder.
	unpack string
	// branch is the folder that goes on a guest's own disk, and twig the one in it that a guest reads.
	branch, twig string
	// seconds is how long a throttled scan is to take.
	seconds int
}

// chooseTree returns a part of Go's source, or with TERRACE_LONG=1 all of Linux's.
func chooseTree(t *testing.T) realTree {
	if os.Getenv("TERRACE_LONG") != "1" {
		return realTree{`cp -R "$(go env GOROOT)"/src/{encoding,go} .; chmod -R u+w,go+rX .`, "encoding", "encoding/xml", 6}
	}
	archive := filepath.Join(must(os.UserCacheDir())(t), "terrace", "linux-source-6.12.tar.xz")
	if _, err := os.Stat(archive); err != nil {
		testenv.Skip(t, "the Linux source is missing; `scripts/install-test-deps long` fetches it")
	}
	return realTree{lab.Command("tar", "--strip-components=1", "-xpf", archive), "fs", "fs/nfs", 30}
}

// oddities adds to the current folder what source code lacks.
const oddities = `
chmod 755 .
mkdir odd odd/empty odd/.snapshot
cd odd
echo old >.snapshot/hourly
echo secret >private; chown 1000:1000 private; chmod 600 private
for name in appended overwritten removed renamed; do echo "$name" >"$name"; chmod 644 "$name"; done
echo linked >link; ln link ../second-link
echo '#!/bin/sh' >setuid; chown 1234:5678 setuid; chmod 6755 setuid
echo odd >$'-new\nline \xff*'
: >nothing
truncate -s 3M sparse; echo end >>sparse
mkfifo fifo
mknod null c 1 3
ln -s ../nowhere dangling; chown -h 1000:1000 dangling
chown 1000:2000 empty; chmod 3770 empty
touch -h -d '2001-02-03 04:05:06.123456789' dangling link empty .
cd ..
`

// edits are what a guest does to the oddities, and editedText is what those files then hold.
const (
	edits = `
echo more >>odd/appended
echo new >odd/overwritten
rm odd/removed
mv odd/renamed odd/moved
chmod 600 odd/sparse
echo fresh >odd/created
sync`
	showEdits  = `cat odd/{appended,overwritten,moved,created}; stat -c %a odd/sparse; [[ ! -e odd/removed && ! -e odd/renamed ]]`
	editedText = "appended\nmore\nnew\nrenamed\nfresh\n600"
)

// These scripts describe the current folder with ordinary tools.
const (
	findAdopted  = "find . -name .snapshot -prune -o "
	listContents = findAdopted + "-type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum\n"
	listAll      = listContents + findAdopted + `-type d -printf '%p %m %U:%G %T@\n' -o -printf '%p %y %m %U:%G %T@ %s %n %l\n' | LC_ALL=C sort
find . -type c -exec stat -c '%n %t:%T' {} +
`
	// listUntouched adds ctimes, which show any change at all.
	listUntouched = listAll + `find . -printf '%p %i %C@\n' | LC_ALL=C sort`
)

// shell runs a bash script in a folder on this machine, and returns its trimmed output.
func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// wantSame compares two descriptions of a tree.
func wantSame(t *testing.T, what, got, want string) {
	t.Helper()
	if got == want && want != "" {
		return
	}
	count := make(map[string]int)
	for line := range strings.SplitSeq(got, "\n") {
		count[line]++
	}
	for line := range strings.SplitSeq(want, "\n") {
		count[line]--
	}
	var lines []string
	for line, n := range count {
		if n != 0 {
			lines = append(lines, fmt.Sprintf("%q %+d", line, n))
		}
	}
	slices.Sort(lines)
	t.Errorf("%s differs in %d lines (+ got, - wanted):\n%s", what, len(lines), strings.Join(lines[:min(len(lines), 20)], "\n"))
}
