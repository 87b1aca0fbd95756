package integration

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/internal/lab"
)

const mib = 1 << 20

// extent is a stretch of a file as integration/internal/pattern writes it.
type extent struct{ seed, length int64 }

// client is a mount with the means to write and verify files on it.
type client struct {
	lab.Mount
	lab *lab.Lab
}

// pattern returns the command that runs integration/internal/pattern on a file. Verb includes its options.
func (c client) pattern(t *testing.T, verb []string, name string, contents []extent) string {
	t.Helper()
	words := append([]string{c.lab.BuildForGuests(t, "./integration/internal/pattern")}, verb...)
	words = append(words, c.Path(name))
	for _, e := range contents {
		words = append(words, fmt.Sprintf("%d:%d", e.seed, e.length))
	}
	return lab.Command(words...)
}

// write creates or truncates a file, and writes it.
func (c client) write(t *testing.T, name string, contents ...extent) {
	t.Helper()
	c.Guest.Run(t, c.pattern(t, []string{"write", "-truncate"}, name, contents))
}

func (c client) writeAt(t *testing.T, name string, offset int64, contents ...extent) {
	t.Helper()
	c.Guest.Run(t, c.pattern(t, []string{"write", "-offset", fmt.Sprint(offset)}, name, contents))
}

func (c client) append(t *testing.T, name string, contents ...extent) {
	t.Helper()
	c.Guest.Run(t, c.pattern(t, []string{"write", "-append"}, name, contents))
}

// verify reads a whole file as ordinary programs do, through whatever the client has cached.
func (c client) verify(t *testing.T, name string, contents ...extent) {
	t.Helper()
	c.Guest.Run(t, c.pattern(t, []string{"verify"}, name, contents))
}

// verifyDirect reads a whole file with O_DIRECT, so every byte comes from a server.
func (c client) verifyDirect(t *testing.T, name string, contents ...extent) {
	t.Helper()
	c.Guest.Run(t, c.pattern(t, []string{"verify", "-direct"}, name, contents))
}

// stat formats a file's attributes, fresh from the server, with stat(1).
func (c client) stat(t *testing.T, name, format string) string {
	t.Helper()
	return c.Guest.Run(t, lab.Command("stat", "--cached=never", "-c", format, c.Path(name)))
}

// reader holds one O_DIRECT descriptor, and verifies the file's bytes and attributes over and over.
type reader struct {
	job *lab.Job
	lab *lab.Lab
}

const stopReading = "stop-reading"

func (c client) keepReading(t *testing.T, name string, contents ...extent) reader {
	t.Helper()
	verb := []string{"verify", "-direct", "-until", c.lab.Path(stopReading)}
	r := reader{c.Guest.Start(t, "reader", c.pattern(t, verb, name, contents)), c.lab}
	r.job.Await(t, "verified", 1)
	return r
}

// awaitPass waits for a whole pass that starts after the call.
func (r reader) awaitPass(t *testing.T) {
	t.Helper()
	done := strings.Count(r.job.Output(t), "verified")
	r.job.Await(t, "verified", done+1)
	r.job.Await(t, "verified", done+2)
}

func (r reader) stop(t *testing.T) {
	t.Helper()
	r.lab.WriteFile(t, stopReading, "")
	r.job.Wait(t)
}

// holdOpen starts a job that writes and syncs "before\n". The function that it returns makes the job
// write "after\n" to the same descriptor and close it.
func (c client) holdOpen(t *testing.T, name string) (finish func()) {
	t.Helper()
	job := c.Guest.Start(t, "writer", fmt.Sprintf(`
		exec 3>%[1]s; echo before >&3; sync %[1]s; echo synced
		until [[ -e %[2]s ]]; do sleep 0.2; done
		echo after >&3; sync %[1]s; exec 3>&-`, lab.Quote(c.Path(name)), lab.Quote(c.lab.Path("write-on"))))
	job.Await(t, "synced", 1)
	return func() {
		t.Helper()
		c.lab.WriteFile(t, "write-on", "")
		job.Wait(t)
	}
}

// sourceTree archives Go's own src/net, and returns the paths of the tree and of the archive.
func sourceTree(t *testing.T, l *lab.Lab) (tree, archive string) {
	t.Helper()
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	src, archive := filepath.Join(strings.TrimSpace(string(goroot)), "src"), l.Path("net.tar")
	// The POSIX format keeps nanoseconds.
	if out, err := exec.Command("tar", "--format=posix", "-C", src, "-cf", archive, "net").CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, out)
	}
	return filepath.Join(src, "net"), archive
}

func (c client) unpack(t *testing.T, archive string) {
	t.Helper()
	c.Guest.Run(t, lab.Command("tar", "-C", c.Dir, "-xpf", archive))
}

// compareTree compares the archive's folder "net" on the mount with the same unpacked locally:
// names, contents, types, modes, owners and mtimes.
func (c client) compareTree(t *testing.T, archive string) {
	t.Helper()
	c.Guest.DropCaches(t)
	c.Guest.Run(t, fmt.Sprintf(`
		want=$(mktemp -d) got=%s
		tar -C "$want" -xpf %s
		list() { (cd "$1" && find net -printf '%%p %%y %%m %%U:%%G %%T@\n' | sort); }
		list "$want" >/tmp/want.list; list "$got" >/tmp/got.list
		diff /tmp/want.list /tmp/got.list | head -n 20
		diff -rq "$want/net" "$got/net" | head -n 20`, lab.Quote(c.Dir), lab.Quote(archive)))
}
