package doctor_test

import (
	"context"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// liveMDS is a whole mds with no mover. Its one volume is on the host gpu1.
type liveMDS struct {
	*server.Server
	t     *testing.T
	data  string
	boots uint64
}

func startMDS(t *testing.T, volume string) *liveMDS {
	data := t.TempDir()
	s, err := server.Start(server.Options{Log: rig.Quiet, Config: &config.Config{
		Data: data, NFS: config.NFS{Listen: "127.0.0.1:0", Lease: time.Hour}, API: config.API{Listen: "127.0.0.1:0"}, RepairAfter: time.Hour,
		Shares:  []config.Share{{Name: "ai", Clients: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}},
		Volumes: []tiers.Spec{{Name: "gpu1", Host: "gpu1", URL: volume, Tier: tiers.NVMe}},
	}})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	s.Volumes.Settle(t.Context())
	return &liveMDS{Server: s, t: t, data: data}
}

// mount starts a session as Linux does, from an address of loopback.
func (m *liveMDS) mount(name, from string) {
	m.boots++
	s, err := nfs4client.Connect(m.t.Context(), nfs4client.Config{
		Owner: "Linux NFSv4.2 " + name, Verifier: m.boots,
		Dial: func(ctx context.Context) (net.Conn, error) {
			return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).DialContext(ctx, "tcp", m.NFSAddr.String())
		},
	})
	must(m.t, err)
	m.t.Cleanup(s.Close)
}

// ask needs no more than the read-only token.
func (m *liveMDS) ask(ctx context.Context) (report.Diagnosis, error) {
	token, err := os.ReadFile(access.ReadOnly.File(m.data))
	must(m.t, err)
	c, err := api.NewClient(m.APIAddr.String(), string(token))
	must(m.t, err)
	return c.Diagnose(ctx)
}

func (m *liveMDS) diagnose() diagnosis {
	d, err := m.ask(m.t.Context())
	must(m.t, err)
	return diagnosis{d, m.t}
}

func TestHostNames(t *testing.T) {
	t.Parallel()
	mds := startMDS(t, t.TempDir())
	d := mds.diagnose()
	d.has("skipped host-names", "No host has mounted")
	d.has("problem movers", "mover --mds")

	mds.mount("gpu1", "127.0.8.11")
	mds.mount("gpu1", "127.0.8.11") // a reboot
	mds.diagnose().has("ok host-names gpu1")
	mds.mount("gpu1", "127.0.8.12")
	d = mds.diagnose()
	d.has("problem host-names gpu1", "at 127.0.8.12 and 127.0.8.11", "set-hostname")
	d.lacks("ok host-names")

	mds.mount("gpu3", "127.0.8.11")
	mds.diagnose().lacks("problem host-names")
}

func TestHostMatch(t *testing.T) {
	t.Parallel()
	mds := startMDS(t, testenv.GaneshaWith(t, "PrivilegedPort = true;"))
	mds.mount("pod-7", "127.0.8.21")
	d := mds.diagnose()
	d.has("warning host-match pod-7", "no client: gpu1.", "at 127.0.8.21", "`aliases`")
	d.lacks("ok host-match")

	mds.mount("gpu1.example.com", "127.0.8.22")
	d = mds.diagnose()
	d.has("ok host-match gpu1.example.com")
	d.has("skipped host-match pod-7", "on its host")
}
