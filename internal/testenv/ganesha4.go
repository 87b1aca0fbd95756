package testenv

import (
	"fmt"
	"net"
	"strconv"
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
	var port int
	folder = startGanesha(t, func(export string) []byte {
		port = FreePort(t, host)
		return fmt.Appendf(nil, ganesha4Config, host, port, export, Ganesha4Share)
	})
	return net.JoinHostPort(host, strconv.Itoa(port)), folder
}
