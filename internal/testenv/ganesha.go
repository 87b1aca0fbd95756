package testenv

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

const ganeshaConfig = `
NFS_CORE_PARAM {
	Bind_addr = %s; NFS_Port = %d; MNT_Port = %d; Protocols = 3;
	Enable_NLM = false; Enable_RQUOTA = false; Enable_UDP = false;
}
NFSv4 { Graceless = true; RecoveryRoot = /run; }
NFS_KRB5 { Active_krb5 = false; }
EXPORT {
	Export_Id = 1; Path = %q; Protocols = 3; Access_Type = %s; Squash = None; SecType = sys;
	FSAL { Name = VFS; }
	%s
}
`

// uncached has Ganesha see at once what is changed behind its back.
const uncached = "Attr_Expiration_Time = 0;\n}\nMDCACHE {\n\tDir_Chunk = 0;"

// Ganesha will not start without registering with rpcbind, which it reaches by a socket in /run.
// So each gets a /run of its own, and an rpcbind with no network.
const ganeshaScript = `set -e
mount -t tmpfs run /run
mkdir /run/rpcbind
unshare --net rpcbind
ganesha.nfsd -F -f "$1" -p /run/ganesha.pid -L "$2" &
wait $!
`

// Ganesha starts NFS-Ganesha on loopback, exporting an empty folder by NFSv3 with no root squashing.
// It returns nfs://127.0.0.1:PORT/DIR?mountport=N, where DIR is also the folder's local path.
// It skips the test without root or without Ganesha.
func Ganesha(t testing.TB) string {
	t.Helper()
	return GaneshaAt(t, loopback)
}

// GaneshaAt is Ganesha listening at the given IP address.
func GaneshaAt(t testing.TB, ip string) string {
	t.Helper()
	return ganesha3(t, ip, "RW", "")
}

// GaneshaSource is Ganesha for a folder that the test also changes directly, as one that is adopted.
func GaneshaSource(t testing.TB, readOnly bool) string {
	t.Helper()
	if readOnly {
		return ganesha3(t, loopback, "RO", uncached)
	}
	return ganesha3(t, loopback, "RW", uncached)
}

// GaneshaReadOnlyAt is GaneshaAt with a read-only export. Fill its folder before a client first looks: Ganesha caches.
func GaneshaReadOnlyAt(t testing.TB, ip string) string {
	t.Helper()
	return ganesha3(t, ip, "RO", "")
}

func ganesha3(t testing.TB, ip, access, more string) string {
	t.Helper()
	var nfsPort, mountPort int
	export := startGanesha(t, func(export string) []byte {
		nfsPort, mountPort = FreePort(t, ip), FreePort(t, ip)
		return fmt.Appendf(nil, ganeshaConfig, ip, nfsPort, mountPort, export, access, more)
	})
	return fmt.Sprintf("nfs://%s%s?mountport=%d", net.JoinHostPort(ip, strconv.Itoa(nfsPort)), export, mountPort)
}

// startGanesha serves an empty folder, and returns its path. Configure is called for each attempt.
func startGanesha(t testing.TB, configure func(export string) []byte) string {
	t.Helper()
	if os.Geteuid() != 0 {
		Skip(t, "NFS-Ganesha needs root")
	}
	if _, err := exec.LookPath("ganesha.nfsd"); err != nil {
		Skip(t, "NFS-Ganesha is not installed; `make test` installs it")
	}
	export, state := exportFolder(t), t.TempDir()
	config, log := filepath.Join(state, "ganesha.conf"), filepath.Join(state, "ganesha.log")
	launch := func() *exec.Cmd {
		if err := os.WriteFile(config, configure(export), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("sh", "-c", ganeshaScript, "sh", config, log)
		// The PID namespace ends rpcbind and Ganesha with the shell.
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
		return cmd
	}
	startServer(t, "NFS-Ganesha", log, launch, func() bool {
		text, _ := os.ReadFile(log)
		return bytes.Contains(text, []byte("NFS SERVER INITIALIZED"))
	})
	return export
}

// exportFolder avoids t.TempDir, whose path holds the test's name and so may not fit in a URL.
func exportFolder(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "terrace-export-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}
