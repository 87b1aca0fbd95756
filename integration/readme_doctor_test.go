package integration

import (
	"regexp"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// mustFail is a script that passes if `mds doctor` exits 1.
const mustFail = "status=0; mds doctor || status=$?; [ $status = 1 ]"

func reexport(t *testing.T, g *lab.Guest, options string) {
	t.Helper()
	g.Run(t, "echo '/nvme "+lab.Network+"("+options+")' >/etc/exports; exportfs -ra")
}

func remount(options string) string {
	return "umount /mnt/ai; mount -t nfs -o " + options + " mds:/ai /mnt/ai\n"
}

// advice matches a finding, with parts of its text and its fix.
func advice(head, text, fix string) string {
	return head + `\n  .*` + text + `.*\n(  Seen: .*\n)?  Fix: .*` + fix
}

// fixes returns the commands that the findings say to run.
func fixes(diagnosis string) (script string) {
	for _, m := range regexp.MustCompile(`(?m)^  Fix: (?:On that host, run|Run): (.*?)(?:\. Unmount.*)?$`).FindAllStringSubmatch(diagnosis, -1) {
		script += m[1] + "\n"
	}
	return script
}

// awaitAdvice runs doctor on the server until it gives some advice, as that can take a probe or a client's return.
func (s *site) awaitAdvice(t *testing.T, pattern string) (out string) {
	t.Helper()
	testenv.Eventually(t, pattern, func() bool {
		out = s.server.run(t, "mds doctor || true")
		return regexp.MustCompile("(?m)^" + pattern).MatchString(out)
	})
	return out
}

// breakSite breaks several things at a time, since the program is slow to start in a guest. Each step builds on the last.
func breakSite(t *testing.T, s *site) {
	for _, step := range []struct {
		name string
		run  func(*testing.T, *site)
	}{
		{"exports", breakExports}, {"mount", breakMount}, {"host match", breakMatch}, {"pnfs", breakPNFS},
		{"host names", breakNames}, {"hang", breakServer}, {"ports", breakPorts},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, s) }) {
			return
		}
	}
}

func breakExports(t *testing.T, s *site) {
	reexport(t, s.gpu1, "rw,async,insecure,no_root_squash,subtree_check")
	reexport(t, s.gpu2, "rw,sync,no_subtree_check")
	requireLines(t, s.server.run(t, mustFail),
		advice(`problem exports \(gpu1\)`, "insecure", "secure in place of insecure"),
		advice(`problem exports \(gpu1\)`, "subtree_check", "no_subtree_check in place of"),
		advice(`problem root-squash \(gpu2\)`, "as root", "no_root_squash in place of"))

	reexport(t, s.gpu1, "rw,async,insecure,no_root_squash,no_subtree_check")
	reexport(t, s.gpu2, "ro,sync,no_root_squash,no_subtree_check")
	s.gpu1.Run(t, "chmod 755 /nvme/objects; chmod 777 /nvme; date -s '+5 minutes'")
	out := s.server.run(t, mustFail)
	t.Log(out)
	requireLines(t, out,
		advice(`problem exports \(gpu2\)`, "read-only", "rw in place of ro"),
		advice(`problem folders \(gpu1\)`, "can enter", "chmod 700 /nvme/objects"),
		advice(`problem folders \(gpu1\)`, "rename", `chmod \+t /nvme`),
		advice(`problem clock \(gpu1\)`, "differs", "set-ntp"), `  Seen: gpu1: (4m5.|5m.)s ahead`)
	reexport(t, s.gpu2, "rw,sync,no_root_squash,no_subtree_check")
}

// breakMount finds gpu1 with the export, the folders and the clock of breakExports.
func breakMount(t *testing.T, s *site) {
	out := s.gpu1.Run(t, "echo N >/sys/module/nfs/parameters/localio_enabled\n"+remount("vers=4.2")+mustFail)
	t.Log(out)
	requireLines(t, out,
		advice(`problem exports \(/nvme\)`, "async", "sync in place of async"),
		advice(`problem exports \(/nvme\)`, "insecure", "secure in place of insecure"),
		advice(`problem folders \(/nvme\)`, "can enter", "chmod 700"),
		advice(`problem clock \(/mnt/ai\)`, "differs", "set-ntp"), `  Seen: /mnt/ai: (4m5.|5m.)s ahead`,
		advice(`warning nconnect \(/mnt/ai\)`, "one connection", "nconnect=4"),
		advice(`warning read-ahead \(/mnt/ai\)`, "mmap", "read_ahead_kb"),
		advice(`warning localio \(/mnt/ai\)`, "switched off", "echo Y"),
		`ok +pnfs`, `ok +host-match`)
	requireLines(t, s.server.run(t, mustFail), advice(`warning nconnect \(gpu1\)`, "one connection", "nconnect=4"))

	// The advice works. LOCALIO also asks for a new mount, which it does not get yet.
	reexport(t, s.gpu1, "rw,sync,no_root_squash,no_subtree_check")
	out = s.gpu1.Run(t, fixes(out)+"date -s '-5 minutes'; mds doctor; ls -A /mnt/ai /nvme /nvme/objects")
	requireLines(t, out, `ok +folders`, `ok +read-ahead`, `ok +exports`, `ok +clock`, advice(`warning localio \(/mnt/ai\)`, "on but not in use", "mount them again"))
	if strings.Contains(out, ".terrace-doctor") {
		t.Errorf("a probe was left:\n%s", out)
	}
}

// breakMatch has gpu1 show up with a name and an address that the mds does not know.
func breakMatch(t *testing.T, s *site) {
	s.gpu1.Run(t, "umount /mnt/ai; hostname node7; ip address add 10.77.0.31/24 dev eth0; ip route add 10.77.0.1 dev eth0 src 10.77.0.31")
	requireLines(t, s.gpu1.Run(t, "mount /mnt/ai\n"+mustFail), advice(`problem host-match \(/mnt/ai\)`, "other hosts", `aliases: \[node7\]`), `ok +localio`)
	requireLines(t, s.server.run(t, "mds doctor"), advice(`warning host-match \(node7\)`, "no client: gpu1", "aliases"))
}

func breakPNFS(t *testing.T, s *site) {
	s.server.run(t, "mds volume add /var/lib/spare --tier nvme; mds volume pause 'gpu[1-2]' --for 1h")
	requireLines(t, s.gpu1.Run(t, mustFail), advice(`problem pnfs \(/mnt/ai\)`, "through the mds", "not paused"), `skipped +host-match, localio`)
	s.server.run(t, "mds volume resume 'gpu[1-2]'")
}

func breakNames(t *testing.T, s *site) {
	s.gpu1.Run(t, "umount /mnt/ai; hostname gpu2; mount /mnt/ai")
	requireLines(t, s.server.run(t, mustFail), advice(`problem host-names \(gpu2\)`, "Two hosts", "set-hostname"), `  Seen: gpu2: at 10.77.0.(31|12) and 10.77.0.(12|31)`)
	s.gpu1.Run(t, "umount /mnt/ai; hostname gpu1; mount /mnt/ai")
}

// breakServer freezes the mds, which hangs the mount.
func breakServer(t *testing.T, s *site) {
	s.server.run(t, "kill -STOP $!")
	out := s.gpu1.Run(t, strings.Replace(mustFail, "doctor", "doctor --timeout 3s", 1))
	s.server.run(t, "kill -CONT $!")
	requireLines(t, out, advice(`problem mounts \(/mnt/ai\)`, "hangs", "machine of the mds"), `skipped +.*pnfs.*The mount hangs`)
}

func breakPorts(t *testing.T, s *site) {
	s.server.run(t, `kill $!; wait $!
		sed -i 's/^  listen: .*/&\n  lease: 5s/; s/# root_squash: false/secure: false/' $TERRACE_CONFIG
		setpriv --bounding-set -net_bind_service mds serve >>/var/log/terrace.log 2>&1 &`)
	requireLines(t, s.awaitAdvice(t, `problem volumes \(gpu\[1-2\]\)`),
		advice(`problem ports \(mds\)`, "secure exports refuse", "CAP_NET_BIND_SERVICE"),
		advice(`problem volumes \(gpu\[1-2\]\)`, "no privileged port", "CAP_NET_BIND_SERVICE"))
	requireLines(t, s.gpu1.Run(t, remount("vers=4.2,noresvport")+mustFail), advice(`problem ports \(/mnt/ai\)`, "hangs", "Take noresvport out"))
	requireLines(t, s.server.run(t, mustFail), advice(`problem ports \(gpu1\)`, "hangs", "Take noresvport out"))
}

// breakStockKernel has a kernel with no LOCALIO, and with Flex Files as a module.
func breakStockKernel(t *testing.T, s *site) {
	requireLines(t, s.onHost, advice(`warning localio \(/mnt/ai\)`, "has no LOCALIO", "CONFIG_NFS_LOCALIO"), `ok +pnfs`, `ok +host-match`)
	out := s.gpu1.Run(t, "umount /mnt/ai; until rmmod nfs_layout_flexfiles; do sleep 0.2; done; mount /mnt/ai\n"+mustFail)
	requireLines(t, out, advice(`problem pnfs \(/mnt/ai\)`, "no Flex Files driver", "modprobe nfs_layout_flexfiles"))
}
