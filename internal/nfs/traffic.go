package nfs

import (
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/data"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/traffic"
	"github.com/terracefs/terrace/internal/xdr"
)

const (
	// linuxPace is how long after one LAYOUTSTATS the next read or write makes Linux send another.
	linuxPace = time.Minute
	// maxRise is more bytes than one report can truly tell of.
	maxRise = 1 << 48
	// maxCallers bounds the addresses whose hosts are remembered for the gateways.
	maxCallers = 4096
)

// Traffic returns what hosts have read and written in the last 10 minutes, hour or day. With a host's name,
// its steps are that host's alone.
func (s *Server) Traffic(window time.Duration, host string) (report.Traffic, error) {
	return s.traffic.Report(window, host)
}

// callers remembers the hosts of those who come through a gateway, since they have no client record to do so.
type callers struct {
	mu    sync.Mutex
	hosts map[netip.Addr]func() string
}

func (s *Server) callerHost(addr netip.Addr) string {
	c := &s.callers
	c.mu.Lock()
	host := c.hosts[addr]
	if host == nil {
		if c.hosts == nil || len(c.hosts) >= maxCallers {
			c.hosts = make(map[netip.Addr]func() string)
		}
		host = s.locator(addr, "")
		c.hosts[addr] = host
	}
	c.mu.Unlock()
	return host()
}

// carried counts bytes that have passed through the server.
func (s *Server) carried(who data.Actor, read, written int64) {
	host := traffic.Host{Name: who.Host, Addr: who.From}
	if who.Client == s.gateway.client {
		host.Name = s.callerHost(who.From)
	}
	s.traffic.Add(host, report.Transfer{Read: report.Ways{MDS: read}, Written: report.Ways{MDS: written}})
}

// readProgress decodes two io_info4 and their device (RFC 7862, section 15.7).
func readProgress(r *xdr.Reader) (p state.Progress) {
	_, p.Read, _, p.Written = r.Uint64(), r.Uint64(), r.Uint64(), r.Uint64()
	p.Device = readDeviceID(r)
	return p
}

// readReturnProgress decodes the statistics that follow the errors in an ff_layoutreturn4 (RFC 8435,
// section 9.2), as far as they are well formed.
func readReturnProgress(r *xdr.Reader) (all []state.Progress) {
	const nfstime = 12
	const latency = 5*8 + 2*nfstime
	for range r.Count(maxReports) {
		r.Fixed(32) // the range and the stateid
		p := readProgress(r)
		for range 3 { // the network, the address and the handle
			r.Opaque(rpc.MaxRecord)
		}
		if r.Fixed(2*latency + nfstime + 4); r.Err() == nil {
			all = append(all, p)
		}
	}
	return all
}

// countIO takes in the totals that a client reports of its I/O under a layout.
func (c *compound) countIO(id namespace.ID, sid nfs4.StateID, reports ...state.Progress) {
	for _, totals := range reports {
		volume := c.opts.Volumes.Get(uint32(deviceID(totals.Device).volume()))
		if volume == nil {
			continue
		}
		rise, since := c.state.NoteProgress(c.client, id, sid, totals)
		if max(rise.Read, rise.Written) > maxRise {
			continue
		}
		host := traffic.Host{Name: c.client.Host(), Addr: c.client.Addr}
		ways := func(bytes uint64) report.Ways {
			if host.Name != "" && host.Name == volume.Spec.Host {
				return report.Ways{Local: int64(bytes)}
			}
			return report.Ways{Remote: int64(bytes)}
		}
		from, until := c.reportedSpan(since, time.Now())
		c.traffic.Spread(host, report.Transfer{Read: ways(rise.Read), Written: ways(rise.Written)}, from, until)
	}
}

// reportedSpan narrows down when the bytes of a report moved, since a layout can lie idle for days.
func (c *compound) reportedSpan(since, now time.Time) (from, until time.Time) {
	switch idle := now.Sub(since); {
	case c.minor < 2: // it can report only when it returns the layout
		return since, now
	case strings.Contains(c.client.Owner, bypass.OwnerPrefix): // it reports soon after its I/O
		return now.Add(-min(idle, bypass.ReportEvery)), now
	default: // any later I/O would have brought a report
		return since, since.Add(min(idle, linuxPace))
	}
}
