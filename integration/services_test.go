package integration

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// TestServices installs the .deb under a real systemd, and takes the units through their life.
func TestServices(t *testing.T) {
	if os.Getenv("TERRACE_LONG") != "1" {
		t.Skip("takes minutes; set TERRACE_LONG=1")
	}
	t.Parallel()
	lab.Run(t, lab.Options{Guests: 1, Kernel: lab.Stock61}, func(t *testing.T, l *lab.Lab) {
		build := exec.Command("../scripts/package")
		build.Env = append(os.Environ(), "OUT="+l.Dir, "VERSION=1.2.3", "ARCHES="+runtime.GOARCH, "FORMATS=deb", "GOPROXY=off")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v:\n%s", err, out)
		}
		h := &systemdHost{t: t, guest: l.Guest(1)}
		h.prepare()
		h.boot()

		h.run(`dpkg -i "$LAB_DIR"/terrace_*.deb; ! systemctl is-active terrace-mds terrace-mover || exit 1
			cat >$TERRACE_CONFIG <<-END
				{data: /var/lib/terrace, objectives: objectives.yaml, mover: {enabled: false}, shares: {name: ai},
				 volumes: [{url: /nvme/fast, tier: nvme}, {url: /nvme/store, tier: nas, host: filer}]}
			END
			echo 'objectives: []' >/etc/terrace/objectives.yaml
			systemctl enable --now terrace-mds`)
		h.await("mds status")
		h.run(`install -m 600 /var/lib/terrace/mover.token /etc/terrace/
			echo TERRACE_API=http://127.0.0.1:7049 >>/etc/terrace/mover.env
			systemctl enable --now terrace-mover
			head -c 1M /dev/urandom >/root/a; mds cp /root/a terrace:/ai/a
			echo 'objectives: {name: safe, durability: 6}' >/etc/terrace/objectives.yaml
			systemctl reload terrace-mds`)
		h.await("mds wait /ai/a --safe --timeout 1m")

		h.run("systemctl kill --signal KILL terrace-mds terrace-mover")
		h.await(`test "$(systemctl show --value -p NRestarts terrace-mds terrace-mover | xargs)" = "1 1" && mds status`)
		h.run("mds cp /root/a terrace:/ai/b; mds wait /ai/b --safe --timeout 2m")

		h.run("systemctl halt --no-block")
		h.systemd.Await(t, "ended", 1)
		h.boot()
		h.await("systemctl is-active terrace-mover && mds cat /ai/b | cmp - /root/a")

		h.run(`pid=$(systemctl show --value -p MainPID terrace-mds); dpkg -i "$LAB_DIR"/terrace_*.deb; kill -0 "$pid"
			systemctl stop terrace-mover terrace-mds
			test "$(systemctl show --value -p Result terrace-mds terrace-mover | xargs)" = "success success"
			systemctl start terrace-mds terrace-mover`)
		h.await("mds check")
		if log := h.run("journalctl -u terrace-mds -u terrace-mover"); !strings.Contains(log, "volume is up") || !strings.Contains(log, "mover is running") {
			t.Errorf("the journal has:\n%s", log)
		}
		h.run(`dpkg --purge terrace; ! systemctl is-active terrace-mds terrace-mover || exit 1
			test -z "$(find /etc/systemd -name 'terrace*')"; test -s /var/lib/terrace/metadata.db -a -s $TERRACE_CONFIG`)
	})
}

// systemdHost is a guest in which systemd runs as it does in a container.
type systemdHost struct {
	t       *testing.T
	guest   *lab.Guest
	systemd *lab.Job
}

// prepare makes writable the parts of the borrowed /usr that a package fills. Of its services, only the journal starts.
func (h *systemdHost) prepare() {
	h.guest.Run(h.t, `mkdir -p /borrowed /own/{share,bin} /var/lib/dpkg /etc/systemd/system
		mount --bind /usr /borrowed; cp -a /usr/lib/systemd/system /own/units; cp -as /borrowed/bin/. /own/bin
		mount --bind /own/units /usr/lib/systemd/system; mount --bind /own/share /usr/share; mount --bind /own/bin /usr/bin
		mount -t cgroup2 none /sys/fs/cgroup; systemd-machine-id-setup
		find /own/units/*.wants -type l ! -name 'systemd-journald*' -delete
		# Another package must own the folders, or dpkg would try to remove them.
		cd /tmp; mkdir -p base/{DEBIAN,etc,usr/{bin,share,lib/systemd/system}}
		printf 'Package: base\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: folders\n' >base/DEBIAN/control
		dpkg-deb --build base base.deb; dpkg -i base.deb`)
}

func (h *systemdHost) boot() {
	h.systemd = h.guest.Start(h.t, "systemd",
		"container=lab unshare --pid --fork --mount-proc --cgroup /usr/lib/systemd/systemd --unit multi-user.target || true; echo ended")
	h.await("systemctl is-active multi-user.target")
}

func inSystemd(script string) string {
	return `TERRACE_CONFIG=/etc/terrace/terrace.yaml nsenter --all --target "$(busybox pidof systemd)" bash -euc ` + lab.Quote(script)
}

func (h *systemdHost) run(script string) string {
	h.t.Helper()
	return h.guest.Run(h.t, inSystemd(script))
}

func (h *systemdHost) await(script string) {
	h.t.Helper()
	testenv.Eventually(h.t, script, func() bool {
		_, err := h.guest.Try(5*time.Minute, inSystemd(script))
		return err == nil
	})
}
