// Package packaging_test installs Terrace as its users do, and runs it away from the checkout.
package packaging_test

import (
	"crypto/rand"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

const version = "1.2.3-rc.1"

var long = os.Getenv("TERRACE_LONG") == "1"

func TestInstall(t *testing.T) {
	clone := freshClone(t)
	t.Run("go install", func(t *testing.T) {
		if module := sh(t, clone, "go mod edit -json"); strings.Contains(module, `"Old"`) || strings.Contains(module, `"Exclude": [`) {
			t.Error("go.mod has replace or exclude, which `go install PACKAGE@VERSION` refuses")
		}
		bin, env := openDir(t), "CGO_ENABLED=0" // which shares what is compiled with the packages
		if long {
			env = ""
		}
		sh(t, clone, `GOBIN="$1" `+env+` go install ./cmd/...`, bin)
		mainJob(t, bin)
	})
	t.Run("packages", func(t *testing.T) {
		need(t, "dpkg", "systemd-analyze", nfpm())
		dist, env := t.TempDir(), "ARCHES="+runtime.GOARCH+" FORMATS=deb BUILD_FLAGS="
		if long {
			env = ""
		}
		sh(t, clone, `OUT="$1" VERSION="$2" `+env+` scripts/package && cd "$1" && sha256sum -c SHA256SUMS`, dist, version)
		sh(t, "/", `rm -r "$1"`, clone) // so that nothing can lean on it
		file := func(arch, format string) string {
			return filepath.Join(dist, fmt.Sprintf("terrace_%s_%s.%s", version, arch, format))
		}
		t.Run("deb", func(t *testing.T) { testDeb(t, file(runtime.GOARCH, "deb")) })
		if long {
			t.Run("rpm", func(t *testing.T) { testRPM(t, file(runtime.GOARCH, "rpm"), file(runtime.GOARCH, "deb")) })
			t.Run("arm64", func(t *testing.T) { testARM(t, file("arm64", "tar.gz"), file("arm64", "deb")) })
		}
	})
}

func testDeb(t *testing.T, deb string) {
	root := openDir(t)
	dpkg := func(action, what string) {
		t.Helper()
		sh(t, root, `PATH=$PATH:/usr/sbin:/sbin dpkg --root "$PWD" --log /dev/null --force-not-root --force-script-chrootless "$@"`, action, what)
	}
	sh(t, root, "mkdir -p var/lib/dpkg")
	dpkg("--install", deb)
	bin := filepath.Join(root, "usr/bin")
	for _, program := range []string{"mds", "mover"} {
		static(t, filepath.Join(bin, program))
		contains(t, sh(t, bin, `./"$1" --version`, program), "v"+version)
		contains(t, sh(t, root, `. usr/share/bash-completion/completions/"$1"; complete -p "$1"`, program), "__start_"+program)
		sh(t, root, `test -s usr/share/zsh/vendor-completions/_"$1" -a -s usr/share/fish/vendor_completions.d/"$1".fish`, program)
	}
	contains(t, sh(t, root, "dpkg-deb --field \"$1\" Version", deb), "1.2.3~rc.1")
	notices := sh(t, root, "cat usr/share/doc/terrace/copyright")
	for line := range strings.Lines(sh(t, bin, `go version -m mds mover | awk '$1 == "dep" {print $2, $3}'`)) {
		if !strings.Contains(notices, "= "+strings.TrimSpace(line)+": ") {
			t.Errorf("no licence is given for %s", line)
		}
	}
	testUnits(t, root)
	mainJob(t, bin)

	// What the admin has written outlasts an upgrade and a removal, and the data outlasts a purge.
	sh(t, root, `test -z "$(find . -path '*.wants*')" && test "$(stat -c %a etc/terrace/m*.env | uniq)" = 600`)
	sh(t, root, `usr/bin/mds init etc/terrace && echo MINE=1 >>etc/terrace/mover.env && mkdir var/lib/terrace && touch var/lib/terrace/metadata.db`)
	dpkg("--install", deb)
	dpkg("--remove", "terrace")
	sh(t, root, "grep MINE etc/terrace/mover.env && test ! -e usr/bin/mds")
	dpkg("--purge", "terrace")
	sh(t, root, "test ! -e etc/terrace/mover.env && ls etc/terrace/terrace.yaml etc/terrace/objectives.yaml var/lib/terrace/metadata.db")
}

// testUnits has systemd judge the units, and the programs their flags.
func testUnits(t *testing.T, root string) {
	units := t.TempDir()
	sh(t, root, `cp usr/lib/systemd/system/* "$1" && sed -i "s|=/usr/bin/|=$PWD/usr/bin/|" "$1"/*`, units)
	said := sh(t, units, "systemd-analyze verify --man=no ./terrace-mds.service ./terrace-mds@east.service ./terrace-mover.service")
	if strings.Contains(said, "terrace") {
		t.Errorf("systemd-analyze says: %s", said)
	}
	sh(t, units, `for unit in *; do eval "$(sed -n 's/^ExecStart=//p' "$unit") --help"; done`)
}

// testRPM expects the files of the .deb, but for the places in which the distributions differ.
func testRPM(t *testing.T, rpm, deb string) {
	need(t, "rpm", "rpm2cpio", "cpio")
	dir := openDir(t)
	query := `rpm --dbpath "$PWD/db" -qp `
	contains(t, sh(t, dir, query+`--qf '%{VERSION} %{LICENSE}' "$1"`, rpm), "1.2.3~rc.1 Apache-2.0")
	flags := sh(t, dir, query+`--qf '[%{FILENAMES} %{FILEFLAGS:fflags} %{FILEMODES:perms}\n]' "$1"`, rpm)
	contains(t, flags, "/etc/terrace/mds.env cn -rw-------", "/etc/terrace/mover.env cn -rw-------", "/usr/bin/mds  -rwxr-xr-x")
	contains(t, sh(t, dir, query+`--scripts "$1"`, rpm), "preuninstall", "systemctl stop")
	sh(t, dir, `dpkg -x "$2" deb && mkdir rpm && cd rpm && rpm2cpio "$1" | cpio -id --no-absolute-filenames && cd usr/share &&
		mv zsh/site-functions zsh/vendor-completions && mv licenses/terrace/LICENSE doc/terrace/copyright && rm -r licenses &&
		cd ../../.. && diff -r deb rpm`, rpm, deb)
}

func testARM(t *testing.T, archive, deb string) {
	need(t, "qemu-aarch64")
	dir := openDir(t)
	sh(t, dir, `tar xf "$1" && dpkg -x "$2" deb && cmp mds deb/usr/bin/mds && cmp mover deb/usr/bin/mover && mkdir bin &&
		for p in mds mover; do printf '#!/bin/sh\nexec qemu-aarch64 %q "$@"\n' "$PWD/$p" >bin/$p && chmod 755 bin/$p; done`, archive, deb)
	if machine := static(t, filepath.Join(dir, "mds")); machine != elf.EM_AARCH64 {
		t.Fatalf("built for %v", machine)
	}
	mainJob(t, filepath.Join(dir, "bin"))
}

// mainJob runs the demo, and then has a server and a mover take a file in, protect it and give it back.
// It does so without root, in an empty folder, and with nothing of this environment.
func mainJob(t *testing.T, bin string) {
	t.Helper()
	home := openDir(t)
	config := fmt.Sprintf(`{data: state, nfs: {listen: "127.0.8.1:%d"}, api: {listen: "127.0.8.2:%d"}, mover: {enabled: false}, shares: {name: ai},
		volumes: [{url: fast, tier: nvme}, {url: store, tier: nas, host: filer}]}`, testenv.FreePort(t, "127.0.8.1"), testenv.FreePort(t, "127.0.8.2"))
	as := func(script string, args ...string) *exec.Cmd {
		cmd := bash(home, script, args...)
		cmd.Env = []string{"PATH=" + bin + ":/usr/bin:/bin", "HOME=" + home, "TMPDIR=" + home, "TERRACE_CONFIG=terrace.yaml"}
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return cmd
	}
	contains(t, output(t, as(`mds demo && test -z "$(ls -A)"`)), "All 32 MiB came back", "0 faults")

	output(t, as(`echo "$1" | tr -d '\t' >terrace.yaml; echo 'objectives: {name: safe, durability: 6}' >safe.yaml`, config))
	log := filepath.Join(t.TempDir(), "log")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(testenv.Tail(log, 20))
		}
	})
	mds := testenv.StartLogged(t, as("exec mds serve"), log)
	testenv.Eventually(t, "the mds to answer", func() bool { return mds.Exited() || as("mds status").Run() == nil })
	mover := testenv.StartLogged(t, as(`exec mover --mds "$(grep -o '127.0.8.2:[0-9]*' terrace.yaml)" --token-file state/mover.token`), log)
	where := output(t, as(`yes "$1" | head -c 3000000 >in; mds apply safe.yaml && mds cp in terrace:/ai/a &&
		mds wait /ai/a --safe --timeout 2m && mds cp terrace:/ai/a out && cmp in out && mds where /ai/a --json`, rand.Text()))
	contains(t, where, `"size":3000000`, `"volume":"store"`)
	for _, p := range []*testenv.Process{mover, mds} {
		if p.Signal(syscall.SIGTERM); p.Wait() != 0 {
			t.Errorf("SIGTERM gave the exit status %d", p.Wait())
		}
	}
}
