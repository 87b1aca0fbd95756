package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/terracefs/terrace/internal/exam"
	"github.com/terracefs/terrace/internal/hostlist"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	defaultPatience = 20 * time.Second
	// volumesAtOnce bounds the connections: an export takes four, and three of them a reserved port.
	volumesAtOnce = 128
	// A run writes to every volume, and a read-only token can ask for one. After a burst, one begins in each pace.
	burst, pace = 10, 5 * time.Second
)

// Server checks what the mds can see.
type Server struct {
	Volumes func() []*tiers.Member
	Clients func() []exam.Client
	Status  func() (report.Status, error)
	Owners  tiers.OwnerRange
	// Group names the probes, since the servers of several groups may examine a volume at once.
	Group string
	// Patience bounds a run, and half of it one volume's part. It is 20 s if zero.
	Patience time.Duration

	running singleflight.Group
	starts  *rate.Limiter // only the one run uses it
}

// run is a diagnosis, and when it began.
type run struct {
	report.Diagnosis
	began time.Time
}

// Diagnose runs the checks. Callers share runs, since a thousand hosts may ask at once. One who comes in the middle of
// a run may just have fixed something, so gets the next, unless hung volumes leave no time for both.
func (s *Server) Diagnose(ctx context.Context) (report.Diagnosis, error) {
	asked := time.Now()
	var earlier run
	var late <-chan time.Time
	for {
		select {
		case r := <-s.running.DoChan("", func() (any, error) { return s.runInTurn(), nil }):
			latest := r.Val.(run)
			if !latest.began.Before(asked) {
				return latest.Diagnosis, nil
			}
			earlier, late = latest, time.After(time.Until(asked.Add(pace+s.patience())))
		case <-late:
			return earlier.Diagnosis, nil
		case <-ctx.Done():
			return report.Diagnosis{}, ctx.Err()
		}
	}
}

func (s *Server) patience() time.Duration { return cmp.Or(s.Patience, defaultPatience) }

func (s *Server) runInTurn() run {
	if s.starts == nil {
		s.starts = rate.NewLimiter(rate.Every(pace), burst)
	}
	time.Sleep(s.starts.Reserve().Delay())
	began := time.Now()
	return run{s.diagnose(), began}
}

func (s *Server) diagnose() report.Diagnosis {
	patience := s.patience()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	n, privileged := new(notes), rpc.MayReserve()
	var work errgroup.Group
	work.SetLimit(volumesAtOnce)
	work.Go(func() error {
		s.checkMovers(ctx, n)
		return nil
	})
	volumes := s.Volumes()
	for _, m := range volumes {
		work.Go(func() error {
			v := volume{notes: n, Member: m, privileged: privileged}
			v.check(ctx, patience/2, exam.Probe{Name: exam.ProbePrefix + s.Group, Owner: s.Owners.Fresh(0)})
			return nil
		})
	}
	_ = work.Wait() // none fails
	if slices.ContainsFunc(volumes, isExport) {
		n.either(!privileged, unprivileged, ok(checkPorts, "The mds may use privileged ports."), "mds")
	}
	checkClients(n, s.Clients(), volumes)
	return n.diagnosis()
}

var unprivileged = problem(checkPorts, "The mds may not use privileged ports, so secure exports refuse it.",
	"Run it as root, or set AmbientCapabilities=CAP_NET_BIND_SERVICE in its systemd unit.")

func isExport(m *tiers.Member) bool { return strings.HasPrefix(m.Spec.URL, "nfs://") }
func isBucket(m *tiers.Member) bool { return strings.HasPrefix(m.Spec.URL, "s3://") }

func (s *Server) checkMovers(ctx context.Context, n *notes) {
	switch status, err := within(ctx, s.Status); {
	case err != nil:
		n.addSeen(problem(checkMDS, "The mds cannot read its metadata.", "Look at its log, and at its disk or its database."), "mds", err)
	case len(status.Movers) == 0:
		n.add(problem(checkMovers, "No mover is running, so no file becomes safe.",
			"Run `mover --mds URL` on a host, or take `mover: {enabled: false}` out of terrace.yaml and restart the mds."))
	default:
		n.add(ok(checkMovers, "A mover is running."))
	}
}

var (
	sameName = problem(checkNames, "Two hosts have this name, so each keeps ending the other's opens and locks.",
		"Give one of them a name of its own (hostnamectl set-hostname NAME). "+remount)
	ownName = ok(checkNames, "No other client has this host's name.")
	// After a restart of the mds, an idle client brings its connections back one by one.
	seenOnce = warning(checkNconnect, "The mds sees one connection from the host, which limits its speed.", oneConnection.fix)
)

// checkClients looks at the kernels that have mounted. A direct client has a name of its own making, and no options.
func checkClients(n *notes, clients []exam.Client, volumes []*tiers.Member) {
	clients = slices.DeleteFunc(clients, func(c exam.Client) bool { return !c.Kernel })
	if len(clients) == 0 {
		n.skip("No host has mounted from the mds.", nil, checkMatch, checkNames, checkNconnect)
		return
	}
	names := map[string]string{} // by address
	for _, c := range clients {
		names[c.Addr.String()] = c.Name
	}
	for _, c := range clients {
		// A host that has since mounted under another name has been put right.
		if now := names[c.Displaced.String()]; c.Displaced.IsValid() && (now == "" || now == c.Name) {
			n.record(sameName, c.Name+": at "+c.Addr.String()+" and "+c.Displaced.String(), []string{c.Name})
		} else {
			n.add(ownName, c.Name)
		}
		if slices.ContainsFunc(volumes, isExport) {
			n.either(c.Unprivileged, noResvPort, resvPort, c.Name)
		}
		if !c.Addr.IsLoopback() {
			n.either(c.Connections < 2, seenOnce, manyConnections, c.Name)
		}
	}
	checkMatches(n, clients, volumes)
}

const aliasFix = "In terrace.yaml, add the host's name or address to the `aliases` of its volume, and restart the mds."

// checkMatches cannot tell a host with no volume from one that was not recognised. It suspects the
// latter if some host's NVMe has no client.
func checkMatches(n *notes, clients []exam.Client, volumes []*tiers.Member) {
	matched := map[string]bool{}
	for _, c := range clients {
		matched[c.Host] = true
	}
	var idle []string
	for _, m := range volumes {
		if isExport(m) && m.Spec.Tier == tiers.NVMe && m.Health().Up && !matched[m.Spec.Host] {
			idle = append(idle, m.Spec.Host)
		}
	}
	suspect := warning(checkMatch, "This client matches no volume, while these hosts have a volume and no client: "+
		strings.Join(hostlist.Compress(idle), ", ")+". If it is one of them, its writes cross the network.", aliasFix)
	for _, c := range clients {
		switch {
		case c.Host != "":
			n.add(ok(checkMatch, "The client is matched to the volumes on its host."), c.Name)
		case len(idle) > 0:
			n.record(suspect, c.Name+": at "+c.Addr.String(), []string{c.Name})
		default:
			n.add(skipped(checkMatch, "The client matches no volume. Only `mds doctor` on its host can tell whether it should."), c.Name)
		}
	}
}
