package backup

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/postgres"
	"github.com/terracefs/terrace/internal/report"
)

// The groups put their backups on one volume. The bits of an id between the top one and the time tell them apart.
const (
	timeBits = 52
	lastTag  = 1<<(63-timeBits) - 1
)

// firstID returns the lowest id that a group's backup can have. It needs only the name, as a restore has no more.
func firstID(group string) uint64 {
	if group == config.MainGroup {
		return audit.FirstBackup
	}
	return audit.FirstBackup | uint64(crc32.ChecksumIEEE([]byte(group))%lastTag+1)<<timeBits
}

func isBackupOf(group string, object uint64) bool {
	return object>>timeBits == firstID(group)>>timeBits
}

// CheckGroups refuses the rare names of which one group would take the other's backups for its own.
func CheckGroups(groups []config.Group) error {
	taken := make(map[uint64]string)
	for _, g := range groups {
		if other, clash := taken[firstID(g.Name)]; clash {
			return fmt.Errorf("the backups of the groups %s and %s could not be told apart; give the newer group another name", other, g.Name)
		}
		taken[firstID(g.Name)] = g.Name
	}
	return nil
}

// Placements returns the group that a configuration gives each share.
func Placements(c *config.Config) (all []namespace.Placement) {
	for _, share := range c.AllShares() {
		all = append(all, namespace.Placement{Name: share.Name, Group: cmp.Or(share.Group, config.MainGroup)})
	}
	slices.SortFunc(all, func(a, b namespace.Placement) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// division sums up how the shares are divided. It is empty while main has them all.
func division(ns *namespace.Namespace) (text string, err error) {
	all, err := ns.Placements()
	if !slices.ContainsFunc(all, func(p namespace.Placement) bool { return p.Group != config.MainGroup }) {
		return "", err
	}
	for _, p := range all {
		text += fmt.Sprintf("%s:%s:%t ", p.Name, p.Group, p.Made)
	}
	return text, err
}

// Outdated reports whether a share has come, has first been served, or has changed its group, since the last backup.
func (k *Keeper) Outdated() bool {
	now, err := division(k.opts.Namespace)
	k.mu.Lock()
	defer k.mu.Unlock()
	return err == nil && now != k.history.Division
}

// regroup refuses another group's backup, and settles which objects are this group's.
func (r *restorer) regroup(ctx context.Context) (err error) {
	if has, want := r.ns.Group(), r.Config.GroupName(); has != want {
		return report.BadInput("that is a backup of group %s, not of %s; see --group", has, want)
	}
	if err := r.refuseEarlierThanMove(); err != nil {
		return err
	}
	var gone []string
	if len(r.Config.Groups) > 0 {
		if gone, err = r.ns.Regroup(Placements(r.Config)); err != nil {
			return err
		}
		for _, name := range gone {
			r.notef("share %s is left out, since the configuration gives it to another group", name)
		}
	}
	if r.ns.Group() == config.MainGroup {
		if err := r.confirmOthers(ctx, gone); err != nil {
			return err
		}
	}
	r.owns, err = r.ns.Owns()
	return err
}

// confirmOthers keeps main from taking a share, or its objects, from a group that has it, and from leaving out
// a share that has not gone anywhere. The other groups need no such look, since they hear from main before they serve.
func (r *restorer) confirmOthers(ctx context.Context, gone []string) error {
	stores, err := otherStores(ctx, r.Config)
	if err != nil {
		return err
	}
	for _, group := range slices.Sorted(maps.Keys(stores)) {
		var held []namespace.Share
		var found bool
		err := postgres.Peek(ctx, stores[group], group, r.ns.Cluster(), func(store kv.Reader) error {
			held, found = namespace.SharesIn(store), true
			return nil
		})
		if err != nil {
			return fmt.Errorf("cannot tell which shares group %s holds: %w; bring its database back, or name an empty one if that is lost", group, err)
		}
		if err := r.ns.ConfirmShares(group, held); err != nil {
			return report.InputError{Err: err}
		}
		for _, share := range r.Config.Foreign {
			arrived := slices.ContainsFunc(held, func(s namespace.Share) bool { return s.Name == share.Name })
			if found && share.Group == group && slices.Contains(gone, share.Name) && !arrived {
				return report.BadInput("the configuration gives share %s to group %s, which does not hold it; give it back to main, or restore %[2]s first", share.Name, group)
			}
		}
	}
	return nil
}

// otherStores returns the database of each group but main. It looks in main's too, as the configuration may be as old as the backup.
func otherStores(ctx context.Context, c *config.Config) (map[string]string, error) {
	stores := make(map[string]string)
	if c.Store == "" {
		return stores, nil
	}
	found, err := postgres.Groups(ctx, string(c.Store))
	for _, name := range found {
		stores[name] = string(c.Store)
	}
	for _, g := range c.Groups {
		stores[g.Name] = string(g.Store)
	}
	delete(stores, config.MainGroup)
	return stores, err
}

// refuseEarlierThanMove keeps a share from coming back empty while another group's backups have its files.
func (r *restorer) refuseEarlierThanMove() error {
	all, err := r.ns.Placements()
	for _, p := range all {
		if p.Made && p.Group != r.ns.Group() && slices.ContainsFunc(r.Config.Shares, func(s config.Share) bool { return s.Name == p.Name }) {
			return report.BadInput("that backup is from before share %s came from group %s; use a later one, or give the share back "+
				"in the configuration and restore both groups, and main, from before the move", p.Name, p.Group)
		}
	}
	return err
}

// spareSources keeps main's old records from letting another group delete from a source again.
func (r *restorer) spareSources(context.Context) error {
	if r.ns.Group() != config.MainGroup {
		return nil
	}
	spared, err := r.ns.UpdateVolumes(func(all []namespace.Volume) (spared []namespace.Volume, _ error) {
		for _, v := range all {
			if v.InUse() && v.TakeOver && !r.owns(uint64(v.Share.Root())) {
				v.TakeOver = false
				spared = append(spared, v)
			}
		}
		return spared, nil
	})
	for _, v := range spared {
		r.notef("source %s, of another group, is no longer taken over; `mds adopt --take-over` turns that on again", v.Name)
	}
	return err
}
