package server

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/version"
)

// Status returns the state of the cluster: the engine's, with what only the other parts know.
func (s *Server) Status() (report.Status, error) {
	status, err := s.Engine.Status()
	stats := s.NFS.Stats()
	status.Version, status.Clients, status.Grace = version.String(), stats.Clients, stats.Grace
	status.BytesRead, status.BytesWritten = stats.BytesRead, stats.BytesWritten
	if last := s.LastBackup(); !last.Taken.IsZero() {
		status.LastBackup = &last
	}
	s.describeGroup(&status)
	status.Warnings = append(status.Warnings, slices.Concat(
		s.objectivesWarnings(), s.backupWarnings(), s.volumeWarnings(), s.addressWarnings(), s.choreWarnings(), s.adopter.Warnings(),
		s.folderWarnings(), s.standbyWarnings(), s.droppedGroupWarnings(), s.certificateWarnings(),
	)...)
	return status, err
}

// describeGroup adds this server's own group, if there are several.
func (s *Server) describeGroup(status *report.Status) {
	if len(s.config.Groups) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	seating, _ := s.Seating(ctx) // while the database is away, the standbys are not known
	own := report.GroupStatus{Name: seating.Group, Owner: seating.Owner, Standbys: seating.Standbys, Shares: []string{}}
	for _, share := range s.config.Shares {
		own.Shares = append(own.Shares, share.Name)
	}
	slices.Sort(own.Shares)
	status.Groups = []report.GroupStatus{own}
}

func (s *Server) objectivesWarnings() []string {
	if bad := s.badFile.Load(); bad != nil && *bad != nil {
		return []string{fmt.Sprint("the objectives file is not in force: ", *bad)}
	}
	return nil
}

func (s *Server) backupWarnings() []string {
	switch {
	case s.config.Backup.To == "":
		return []string{"the metadata is not being backed up; add `backup: {to: VOLUME}` to the configuration"}
	case s.LastBackup().Taken.IsZero():
		return []string{"the metadata has no backup yet"}
	}
	return nil
}

func (s *Server) volumeWarnings() []string {
	warnings := s.Fleet.Warnings()
	if s.follower != nil {
		warnings = append(warnings, s.follower.Warnings()...)
	}
	if to, m := s.config.Backup.To, s.Target(); to != "" && (m == nil || m.Health().Lost || m.Health().Draining) {
		warnings = append(warnings, fmt.Sprintf("the backups go to volume %s, which is lost, draining or removed; name another in `backup: {to: VOLUME}`", to))
	}
	return warnings
}

// addressWarnings is for volumes that are up, and so look well, though some of their addresses have failed.
func (s *Server) addressWarnings() (warnings []string) {
	for _, m := range s.Volumes.All() {
		direct, ok := m.Volume.(interface{ Endpoint() tiers.Endpoint })
		if !ok || len(m.Spec.Addresses) < 2 || !m.Health().Up {
			continue
		}
		live := direct.Endpoint().Routes
		failed := slices.DeleteFunc(slices.Clone(m.Spec.Addresses), func(text string) bool {
			listed, _ := netip.ParseAddr(text) // the volume would not have opened
			return slices.ContainsFunc(live, func(a netip.AddrPort) bool { return a.Addr() == listed.Unmap() })
		})
		if len(live) > 0 && len(failed) > 0 {
			warnings = append(warnings, fmt.Sprintf("volume %s does not answer at %s, so its other addresses carry all its traffic; check that network",
				m.Spec.Name, strings.Join(failed, ", ")))
		}
	}
	return warnings
}

func (s *Server) choreWarnings() (warnings []string) {
	for _, c := range s.chores {
		if err := c.failure.Load(); err != nil && *err != nil {
			warnings = append(warnings, fmt.Sprintf("the last scheduled %s failed: %v", c.name, *err))
		}
	}
	if warning := s.lastScrub().Warning; warning != "" {
		warnings = append(warnings, warning)
	}
	return warnings
}

func (s *Server) folderWarnings() (warnings []string) {
	if s.shared == nil {
		return nil
	}
	for _, m := range s.Volumes.All() {
		if strings.HasPrefix(m.Spec.URL, "/") && !m.Health().Lost {
			warnings = append(warnings, fmt.Sprintf(
				"volume %s is a folder, which a standby on another machine cannot reach unless it has the same one mounted; export it by NFS", m.Spec.Name))
		}
	}
	return warnings
}

// standbyWarnings is for a site that has set up failover. Others may have PostgreSQL for its size alone.
func (s *Server) standbyWarnings() []string {
	if s.config.Failover.Hook == "" {
		return nil
	}
	if now, err := s.Seating(context.Background()); err == nil && len(now.Standbys) == 0 {
		return []string{fmt.Sprintf("no standby is waiting for the group %s, so its shares stop if %s does", now.Group, now.Owner)}
	}
	return nil
}

// droppedGroupWarnings names the shares whose group has been taken out of the configuration. Their data stays.
func (s *Server) droppedGroupWarnings() (warnings []string) {
	if s.leader == nil {
		return nil
	}
	all, _ := s.Namespace.Placements() // the rest of the status fails too
	for _, p := range all {
		if _, listed := s.config.Group(p.Group); !listed && p.Made && isForeignToMain(p) {
			warnings = append(warnings, fmt.Sprintf("share %s is in group %s, which is not in the configuration, so no volume can be removed; "+
				"put both back, and see `mds migrate share --help`", p.Name, p.Group))
		}
	}
	return warnings
}

func (s *Server) certificateWarnings() []string {
	if s.config.API.TLS == s.config.S3.TLS {
		return s.apiCert.Warnings()
	}
	return append(s.apiCert.Warnings(), s.s3Cert.Warnings()...)
}
