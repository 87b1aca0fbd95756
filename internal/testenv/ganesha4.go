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

// Ganesha4Share is the path that clients mount from Ganesha4.
const Ganesha4Share = "/peer"

const ganesha4Config = `
NFS_CORE_PARAM {
	Bind_addr = %s; NFS_Port = %d; Protocols = 4;
	Enable_NLM = false; Enable_RQUOTA = false; Enable_UDP = false;
}
NFSv4 { Graceless = true; RecoveryRoot = /run; Minor_Versions = 1; Only_Numeric_Owners = true; }
NFS_KRB5 { Active_krb5 = false; }
EXPORT {
	Export_Id = 1; Path = %q; Pseudo = %s; Protocols = 4; Access_Type = RW; Squash = None; SecType = sys;
	FSAL { Name = VFS; }
}
`

// Ganesha4 starts NFS-Ganesha on loopback as a plain NFSv4.1 server. It returns its host and port,
// and the empty local folder that it serves as Ganesha4Share. It skips the test as Ganesha does.
func Ganesha4(t testing.TB) (address, folder string) {
	t.Helper()
	return Ganesha4At(t, loopback)
}

// Ganesha4At is Ganesha4 on one of this machine's addresses.
func Ganesha4At(t testing.TB, host string) (address, folder string) {
	t.Helper()
	if _, err := exec.LookPath("ganesha.nfsd"); err != nil || os.Geteuid() != 0 {
		Skip(t, "needs root and NFS-Ganesha, which `make test` installs")
	}
	folder, state := exportFolder(t), t.TempDir()
	config, log := filepath.Join(state, "ganesha.conf"), filepath.Join(state, "ganesha.log")
	var port int
	launch := func() *exec.Cmd {
		port = FreePort(t, host)
		if err := os.WriteFile(config, fmt.Appendf(nil, ganesha4Config, host, port, folder, Ganesha4Share), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("sh", "-c", ganeshaScript, "sh", config, log)
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
		return cmd
	}
	startServer(t, "NFS-Ganesha", log, launch, func() bool {
		text, _ := os.ReadFile(log)
		return bytes.Contains(text, []byte("NFS SERVER INITIALIZED"))
	})
	return net.JoinHostPort(host, strconv.Itoa(port)), folder
}
