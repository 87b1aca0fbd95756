// Package traffic keeps, in bounded memory, how many bytes each host has read and written over the last day.
package traffic

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/report"
)

const (
	// steps is how many parts a window has.
	steps = 60
	// maxHosts bounds the memory, at under 10 KiB a host.
	maxHosts = 4096
	// sweepEvery bounds how often a full Meter looks for hosts to forget.
	sweepEvery = time.Minute
)

// windows are the spans that can be asked for, shortest first.
var windows = [...]time.Duration{10 * time.Minute, time.Hour, 24 * time.Hour}

// others stands for the hosts that there was no room for.
var others = Host{Name: "(others)"}

// Host is a machine, known by its name or else by its address.
type Host struct {
	Name string
	Addr netip.Addr
}

func (h Host) String() string {
	if h.Name != "" {
		return h.Name
	}
	return h.Addr.String()
}

// Meter counts bytes. It is safe for concurrent use.
type Meter struct {
	since time.Time

	mu    sync.RWMutex // comes before a history's
	hosts map[Host]*history
	swept time.Time
}

type history struct {
	mu    sync.Mutex
	rings [len(windows)]ring
}

// New returns a Meter that counts from now.
func New() *Meter { return &Meter{since: time.Now(), hosts: make(map[Host]*history)} }

// Add counts bytes that have just moved.
func (m *Meter) Add(host Host, bytes report.Transfer) {
	now := time.Now()
	m.Spread(host, bytes, now, now)
}

// Spread counts bytes as if they had moved evenly between two times that have passed.
func (m *Meter) Spread(host Host, bytes report.Transfer, from, until time.Time) {
	if bytes == (report.Transfer{}) {
		return
	}
	h := m.historyOf(host)
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, window := range windows {
		h.rings[i].spread(bytes, from.UnixNano(), until.UnixNano(), int64(window/steps))
	}
}

func (m *Meter) historyOf(host Host) *history {
	if host.Name != "" {
		host.Addr = netip.Addr{} // it may have several
	}
	m.mu.RLock()
	h := m.hosts[host]
	m.mu.RUnlock()
	if h != nil {
		return h
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hosts[host] == nil && m.full() {
		host = others
	}
	if m.hosts[host] == nil {
		m.hosts[host] = new(history)
	}
	return m.hosts[host]
}

// full forgets idle hosts if it must, and reports whether there is still no room. The caller holds mu.
func (m *Meter) full() bool {
	if now := time.Now(); len(m.hosts) >= maxHosts && now.Sub(m.swept) >= sweepEvery {
		const longest = len(windows) - 1
		m.swept = now
		maps.DeleteFunc(m.hosts, func(_ Host, h *history) bool {
			h.mu.Lock()
			defer h.mu.Unlock()
			return h.rings[longest].newest < firstStep(now, windows[longest])
		})
	}
	return len(m.hosts) >= maxHosts
}

// firstStep numbers the oldest step of a window that ends now. Steps count from 1970, so those of
// several servers line up.
func firstStep(now time.Time, window time.Duration) int64 {
	return now.UnixNano()/int64(window/steps) - steps + 1
}

// Report returns a window that ends now: every host's sum, and the steps of one host, or with no name of all.
func (m *Meter) Report(window time.Duration, name string) (report.Traffic, error) {
	which := slices.Index(windows[:], window)
	if which < 0 {
		return report.Traffic{}, report.BadInput("traffic is kept for 10m, 1h and 24h, not for %v", window)
	}
	first, step := firstStep(time.Now(), window), int64(window/steps/time.Second)
	t := report.Traffic{
		Start: time.Unix(first*step, 0).UTC(), Step: step, Since: m.since.UTC(),
		Steps: make([]report.Transfer, steps), Hosts: []report.HostTraffic{},
	}
	m.mu.RLock()
	hosts := maps.Clone(m.hosts) // so that a new host, and all I/O behind it, does not wait for the sums
	m.mu.RUnlock()
	for host, h := range hosts {
		h.mu.Lock()
		r := h.rings[which]
		h.mu.Unlock()
		sum := report.HostTraffic{Name: host.String()}
		for i := range t.Steps {
			bytes := r.at(first + int64(i))
			if sum.Add(bytes); name == "" || name == sum.Name {
				t.Steps[i].Add(bytes)
			}
		}
		if sum.Transfer != (report.Transfer{}) {
			t.Hosts = append(t.Hosts, sum)
		}
	}
	t.SortHosts()
	return t, nil
}
