package integration

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// TestReadme sets a cluster up with the README's own commands, and then breaks it for `mds doctor`.
func TestReadme(t *testing.T) {
	t.Parallel()
	t.Run("localio", func(t *testing.T) {
		lab.Run(t, lab.Options{Guests: 2}, func(t *testing.T, l *lab.Lab) {
			s := followReadme(t, l)
			if strings.Contains(s.onHost+s.onServer, "warning ") {
				t.Error("doctor has warned")
			}
			requireLines(t, s.onHost, `ok +pnfs \(/mnt/ai\)`, `ok +localio`, `ok +host-match`, `ok +read-ahead`, `ok +nconnect`, `ok +clock`,
				`ok +exports \(/nvme\)`, `ok +folders`, `skipped +.*host-names.*: The mds was not asked`)
			requireLines(t, s.onServer, `ok +volumes \(gpu\[1-2\]\)`, `ok +exports \(gpu\[1-2\]\)`, `ok +root-squash`, `ok +host-names`,
				`ok +host-match \(gpu\[1-2\]\)`, `ok +clock`, `ok +nconnect`, `skipped +.*pnfs.*no NFSv4 mount`)
			breakSite(t, s)
		})
	})
	if os.Getenv("TERRACE_LONG") == "1" {
		t.Run("stock", func(t *testing.T) {
			lab.Run(t, lab.Options{Guests: 2, Kernel: lab.Stock61}, func(t *testing.T, l *lab.Lab) { breakStockKernel(t, followReadme(t, l)) })
		})
	}
}

// site is the README's cluster.
type site struct {
	*lab.Lab
	server     *terminal
	gpu1, gpu2 *lab.Guest
	// What the last commands printed on gpu1 and on the server.
	onHost, onServer string
}

// readmeStep is a block of commands, and the sentence before it, which says where to run them.
var readmeStep = regexp.MustCompile("(?s)\nOn (`mds`|`gpu1`|each host)[^\n]*\n\n```sh\n(.*?)```")

var volumeUp = regexp.MustCompile(`(?m)^gpu[12] .*\bup\b`)

func followReadme(t *testing.T, l *lab.Lab) *site {
	text, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(text), "## On a cluster")
	section, _, _ = strings.Cut(section, "\n## ")
	steps := readmeStep.FindAllStringSubmatch(section, -1)
	if len(steps) == 0 || 2*len(steps) != strings.Count(section, "```") {
		t.Fatalf("the README has blocks besides the %d that say where they run", len(steps))
	}
	mds := l.BuildForGuests(t, "./cmd/mds")
	s := &site{Lab: l, server: openTerminal(t, l, filepath.Dir(mds)), gpu1: l.Guest(1), gpu2: l.Guest(2)}
	// As the packages leave a host: the program on its path, and an NFS server that exports nothing.
	s.onEach(t, "export-nvme; : >/etc/exports; exportfs -r; touch /etc/nfs.conf; ln -s "+lab.Quote(mds)+" /mds")
	for _, step := range steps {
		switch where, commands := step[1], step[2]; where {
		case "`mds`":
			s.onServer = s.server.run(t, commands)
			t.Log("mds:\n" + s.onServer)
		case "`gpu1`":
			s.onHost = s.gpu1.Run(t, commands)
			t.Log("gpu1:\n" + s.onHost)
		default:
			if printed := "running:\n  " + strings.ReplaceAll(strings.TrimSpace(commands), "\n", "\n  ") + "\nThen"; !strings.Contains(s.onServer, printed) {
				t.Fatalf("init has not printed:\n%s", commands)
			}
			s.onEach(t, commands)
			testenv.Eventually(t, "both volumes to be up, as the README says", func() bool {
				return len(volumeUp.FindAllString(s.server.run(t, "mds volume list"), -1)) == 2
			})
		}
	}
	requireLines(t, s.onServer, `/ai/step-100/model.pt: 8.0 MiB, aligned, safe`, ` *gpu1 +nvme +current`, ` *gpu2 +nvme +current`, `0 problems`)
	return s
}

func (s *site) onEach(t *testing.T, script string) {
	t.Helper()
	var running sync.WaitGroup
	for _, g := range []*lab.Guest{s.gpu1, s.gpu2} {
		running.Go(func() {
			if out, err := g.Try(5*time.Minute, script); err != nil {
				t.Errorf("%s: %s: %v\n%s", g.Name, script, err, out)
			}
		})
	}
	if running.Wait(); t.Failed() {
		t.FailNow()
	}
}

// requireLines wants each pattern to match from the start of a line.
func requireLines(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(text) {
			t.Errorf("no line matches %q in:\n%s", pattern, text)
		}
	}
}

// terminal is root's shell on a bare machine called mds: it has a host name, an /etc and a /var of its own.
type terminal struct {
	*testenv.Process
	keys io.Writer
	log  string
	read int // of the log
}

func openTerminal(t *testing.T, l *lab.Lab, bin string) *terminal {
	cmd := exec.Command("unshare", "--mount", "--uts", "bash", "-eu")
	cmd.Env = []string{"PATH=" + bin + ":/usr/sbin:/usr/bin", "HOME=" + l.Dir, "LAB_DIR=" + l.Dir}
	keys, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	term := &terminal{keys: keys, log: l.Path("terminal.log")}
	term.Process = testenv.StartLogged(t, cmd, term.log)
	term.run(t, `hostname mds; cd; mkdir etc var
		printf '127.0.0.1 localhost\n10.77.0.11 gpu1\n10.77.0.12 gpu2\n' >etc/hosts
		touch mds.log; mount --bind etc /etc
		for dir in lib log; do mount --bind var /var/$dir; done; ln -s "$LAB_DIR/mds.log" /var/log/terrace.log`)
	return term
}

// run types commands, and returns what they have printed. The first that fails ends the test.
func (term *terminal) run(t *testing.T, commands string) (out string) {
	t.Helper()
	const prompt = "\n(ready)\n"
	if _, err := fmt.Fprintf(term.keys, "%s\nprintf %q\n", commands, prompt); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, commands, func() (done bool) {
		exited := term.Exited()
		text, _ := os.ReadFile(term.log)
		if out, _, done = strings.Cut(string(text[term.read:]), prompt); !done && exited {
			t.Fatalf("mds: %s failed:\n%s", commands, out)
		}
		return done
	})
	term.read += len(out) + len(prompt)
	return out
}
