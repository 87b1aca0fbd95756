package server

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/metastore"
	"github.com/terracefs/terrace/internal/report"
)

// ErrHandedOver comes from Failed after Handover. Close then leaves the shares to the chosen standby.
var ErrHandedOver = errors.New("the shares are being handed over")

var errNoStandbys = report.BadInput("a standby needs the metadata in PostgreSQL; see `mds migrate --help`")

// Seating returns the machine that serves this group, which is this one, and those that stand by.
func (s *Server) Seating(ctx context.Context) (report.Seating, error) {
	seating, _, err := s.seating(ctx)
	return seating, err
}

func (s *Server) seating(ctx context.Context) (seating report.Seating, holders []string, err error) {
	if s.shared == nil {
		return seating, nil, errNoStandbys
	}
	seating = report.Seating{Group: s.config.GroupName(), Owner: metastore.Machine(s.shared.Holder), Epoch: s.shared.Seat.Epoch(), Standbys: []string{}}
	holders, err = s.shared.Seat.Standbys(ctx)
	for _, holder := range holders {
		seating.Standbys = append(seating.Standbys, metastore.Machine(holder))
	}
	return seating, holders, err
}

// Handover reserves a group for the standby on a machine, or for any if that is empty, and asks for this
// mds to be closed.
func (s *Server) Handover(ctx context.Context, group, machine string) (h report.Handover, err error) {
	if own := s.config.GroupName(); group != "" && group != own {
		return h, report.BadInput("this mds serves the group %s, not %q", own, group)
	}
	now, holders, err := s.seating(ctx)
	chosen := slices.IndexFunc(now.Standbys, func(m string) bool { return machine == "" || strings.EqualFold(m, machine) })
	switch {
	case err != nil:
		return h, err
	case len(holders) == 0:
		return h, report.BadInput("no standby is waiting for the group %s; start `mds serve` for it on another machine", now.Group)
	case chosen < 0:
		return h, report.BadInput("no standby on %q is waiting for the group %s; there are some on %q", machine, now.Group, now.Standbys)
	case !s.shared.Seat.Reserve(holders[chosen]):
		return h, report.BadInput("the group %s is being handed over already", now.Group)
	}
	s.log.Info("handing over", "to", now.Standbys[chosen])
	s.fail(ErrHandedOver)
	return report.Handover{Group: now.Group, From: now.Owner, To: now.Standbys[chosen], Epoch: now.Epoch}, nil
}
