// Package groups keeps the groups of a cluster in step. Main has the original of the common records, and
// the others follow it.
//
// Each tick a follower tells main its load on the volumes, and hears the others' and the revision of the
// records. If that has changed it fetches them. It also does so before it carries out an order of main's,
// so an answer acknowledges all that main had recorded when it asked. Nothing rests on what a group said
// earlier, and main keeps nothing that a takeover could lose.
package groups

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

// ObjectivesSetting is where a follower finds the text of main's objectives.
const ObjectivesSetting = "groups/objectives"

// Options is what main and a follower both need.
type Options struct {
	Namespace *namespace.Namespace
	// Call sends a message to a group's Handle, and returns the reply.
	Call func(ctx context.Context, group string, message []byte) ([]byte, error)
	// Tick is the time between a follower's reports, and Patience how long a group has to show that it is there.
	Tick, Patience time.Duration
	Log            *slog.Logger
}

// Parts are those of a server that has started.
type Parts struct {
	Fleet   *fleet.Fleet
	Volumes *tiers.Set
	// Loads returns this group's.
	Loads func() map[namespace.VolumeID]tiers.Load
}

// message has at most one request. With none, it only asks whether the group is there.
type message struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Cluster is empty until the sender knows it.
	Cluster string `json:"cluster"`

	// To main.
	Fetch  bool              `json:"fetch,omitempty"`
	Report *standing         `json:"report,omitempty"`
	Enroll *fleet.Enrollment `json:"enroll,omitempty"`
	// From main.
	Order *fleet.Order `json:"order,omitempty"`
}

// standing is what a follower reports.
type standing struct {
	Held    []namespace.Share  `json:"held"`
	Unknown []namespace.Volume `json:"unknown"`
	Loads   loads              `json:"loads"`
}

// reply has what its message asked for.
type reply struct {
	// Revision names the records by their content, so that it holds across a restore.
	Revision string            `json:"revision,omitempty"`
	Records  *namespace.Common `json:"records,omitempty"`
	Board    map[string]entry  `json:"board,omitempty"`
	// Objection is why main does not take the shares to be the reporter's.
	Objection string             `json:"objection,omitempty"`
	Volume    namespace.VolumeID `json:"volume,omitempty"`
	Answer    fleet.Answer       `json:"answer,omitzero"`
}

// peer is one end of the calls between groups.
type peer struct {
	Options
	name string
}

func (p *peer) send(ctx context.Context, to string, m message) (r reply, err error) {
	if m.From, m.To = p.name, to; p.Namespace.Group() == p.name {
		m.Cluster = p.Namespace.Cluster()
	}
	text, err := json.Marshal(m)
	if err == nil {
		text, err = p.Call(ctx, to, text)
	}
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	return r, err
}

// sendQuick is for a request that takes no time.
func (p *peer) sendQuick(ctx context.Context, to string, m message) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, p.Patience)
	defer cancel()
	return p.send(ctx, to, m)
}

// sendSlow waits for as long as the group shows that it is there.
func (p *peer) sendSlow(ctx context.Context, to string, m message) (reply, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for nap.Sleep(ctx, p.Patience/10) {
			if _, err := p.sendQuick(ctx, to, message{}); err != nil {
				cancel(err)
			}
		}
	}()
	r, err := p.send(ctx, to, m)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return r, err
}

// receive refuses a message that a wrong address has brought here: its answer would pass for another group's.
func (p *peer) receive(text []byte, handle func(message) (reply, error)) ([]byte, error) {
	var m message
	switch err := json.Unmarshal(text, &m); {
	case err != nil:
		return nil, report.InputError{Err: err}
	case m.To != p.name || m.From == p.name || config.CheckGroupName(m.From) != nil:
		return nil, report.BadInput("this is group %s, and the message is from %q to %q; check the addresses in `groups`", p.name, m.From, m.To)
	case m.Cluster != "" && m.Cluster != p.Namespace.Cluster():
		return nil, report.BadInput("group %s is of cluster %s, and group %s of %q", p.name, p.Namespace.Cluster(), m.From, m.Cluster)
	}
	r, err := handle(m)
	if err != nil {
		return nil, err
	}
	return json.Marshal(r)
}

// others returns the shares of each other group that has any.
func (p *peer) others() (map[string][]string, error) {
	all, err := p.Namespace.Placements()
	shares := make(map[string][]string)
	for _, share := range all {
		if share.Group != p.name {
			shares[share.Group] = append(shares[share.Group], share.Name)
		}
	}
	return shares, err
}

func silent(group string, err error) error {
	return fmt.Errorf("group %s has not answered: %w", group, err)
}
