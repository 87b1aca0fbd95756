package namespace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/terracefs/terrace/internal/kv"
)

// A cluster's shares may be divided among groups, each with a namespace of its own. That of the main
// group has the original of what they have in common, and the others have copies.
const mainGroup = "main"

// ErrDisputed means that main's records give a share that a group holds, or its objects, to another.
var ErrDisputed = errors.New("two groups could delete each other's objects")

// Placement says which group has a share.
type Placement struct {
	ID    ShareID `json:"id"`
	Name  string  `json:"name"`
	Group string  `json:"group"`
	// Made is set once that group has the share's root. Until then the share has not been served.
	Made bool `json:"made"`
}

// Common is what the groups of a cluster have in common. They send it to each other as JSON, as they do a Share and
// a Volume, and may run different releases.
type Common struct {
	// Format is that of the metadata which they were read from.
	Format   uint64            `json:"format"`
	Cluster  string            `json:"cluster"`
	Shares   []Placement       `json:"shares"`
	Volumes  []Volume          `json:"volumes"`
	Settings map[string][]byte `json:"settings"`
}

// Group returns the name of the group whose namespace this is. A new one is main's until it Follows.
func (ns *Namespace) Group() string { return ns.group }

func readGroup(r kv.Reader) string { return cmp.Or(string(r.Get(tCluster, keyGroup)), mainGroup) }

// Placements lists the shares of all groups, by name.
func (ns *Namespace) Placements() (all []Placement, err error) {
	err = ns.store.View(func(r kv.Reader) error {
		all = readPlacements(r)
		return nil
	})
	return all, err
}

// readPlacements includes the shares that were added while there were no groups.
func readPlacements(r kv.Reader) (all []Placement) {
	for k, value := range r.Scan(tCluster, []byte(placementPrefix), nil) {
		d := decoder{buf: value}
		all = append(all, Placement{Name: string(k[len(placementPrefix):]), ID: ShareID(d.uint()), Group: d.string(), Made: d.uint() != 0})
	}
	for _, share := range readShares(r) {
		if _, placed := placementOf(all, share.Name); !placed {
			all = append(all, Placement{ID: share.ID, Name: share.Name, Group: readGroup(r), Made: true})
		}
	}
	slices.SortFunc(all, func(a, b Placement) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func placementOf(all []Placement, name string) (Placement, bool) {
	if i := slices.IndexFunc(all, func(p Placement) bool { return p.Name == name }); i >= 0 {
		return all[i], true
	}
	return Placement{Name: name}, false
}

func putPlacement(w kv.Writer, p Placement) {
	var e encoder
	e.uint(uint64(p.ID))
	e.string(p.Group)
	e.uint(flag(p.Made, 1))
	putChanged(w, []byte(placementPrefix+p.Name), e)
}

// putChanged spares the store the records that a copy has already. An empty value deletes.
func putChanged(w kv.Writer, k, value []byte) {
	switch {
	case bytes.Equal(w.Get(tCluster, k), value):
	case len(value) == 0:
		w.Delete(tCluster, k)
	default:
		w.Put(tCluster, k, value)
	}
}

// freeShare returns the first unused id from one on, going round.
func freeShare(all []Placement, name string, from ShareID) (ShareID, error) {
	for i := range ShareID(maxShare) {
		id := (from-1+i)%maxShare + 1
		if !slices.ContainsFunc(all, func(p Placement) bool { return p.ID == id }) {
			return id, nil
		}
	}
	return 0, fmt.Errorf("share %q: a cluster can have at most %d shares", name, maxShare)
}

// Misplaced returns the error of a share that is asked of another group than has it.
func (p Placement) Misplaced(group string) error {
	return fmt.Errorf("share %s is in group %s, and the configuration gives it to %s; change that back, or run `mds migrate share %[1]s`",
		p.Name, p.Group, group)
}

// AssignShares gives shares, of which only Name and Group count, their ids. It fails if one has been made in
// another group, and forgets any other that was never made. An id follows from the name, so that it comes out the same
// after a restore that has forgotten it.
func (ns *Namespace) AssignShares(wanted []Placement) error {
	return ns.store.Update(func(w kv.Writer) error { return assignShares(w, wanted, false) })
}

func assignShares(w kv.Writer, wanted []Placement, force bool) (err error) {
	all := readPlacements(w)
	for _, p := range all {
		if _, listed := placementOf(wanted, p.Name); !listed && !p.Made {
			w.Delete(tCluster, []byte(placementPrefix+p.Name))
		}
	}
	for _, want := range wanted {
		p, placed := placementOf(all, want.Name)
		if !placed {
			if p.ID, err = freeShare(all, p.Name, ShareID(crc32.ChecksumIEEE([]byte(p.Name))%maxShare+1)); err != nil {
				return err
			}
			all = append(all, p)
		}
		if p.Made && p.Group != want.Group && !force {
			return p.Misplaced(want.Group)
		}
		p.Group = want.Group
		putPlacement(w, p)
	}
	return nil
}

// ConfirmShares records, in main, that a group holds some shares. That includes any which a restore has made main forget.
func (ns *Namespace) ConfirmShares(group string, held []Share) error {
	return ns.store.Update(func(w kv.Writer) error {
		all := readPlacements(w)
		if err := checkHeld(all, group, held); err != nil {
			return err
		}
		for _, share := range held {
			putPlacement(w, Placement{ID: share.ID, Name: share.Name, Group: group, Made: true})
		}
		return nil
	})
}

// SharesIn lists the shares in the store of a group whose namespace cannot be opened, as an mds may be serving it.
func SharesIn(r kv.Reader) []Share { return readShares(r) }

// checkHeld keeps two groups from having one share, and two shares from naming the same objects.
func checkHeld(all []Placement, group string, held []Share) error {
	for _, share := range held {
		for _, p := range all {
			if (p.ID == share.ID) != (p.Name == share.Name) {
				return fmt.Errorf("%w: share %s has the number %d, and main has %s as number %d; restore main from a later backup",
					ErrDisputed, share.Name, share.ID, p.Name, p.ID)
			}
			if p.ID == share.ID && p.Group != group {
				return fmt.Errorf("%w: group %s holds share %s, and main gives it to %s; restore main with the share given to %[2]s, "+
					"or else first restore %[2]s with it given to %[4]s", ErrDisputed, group, p.Name, p.Group)
			}
		}
	}
	return nil
}

// Owns returns a test of whether an object, on a volume that the groups have in common, is this group's concern.
func (ns *Namespace) Owns() (func(object uint64) bool, error) {
	all, err := ns.Placements()
	var own [1 << (64 - serialBits)]bool
	alone := ns.group == mainGroup
	for _, p := range all {
		own[p.ID] = p.Group == ns.group
		alone = alone && own[p.ID]
	}
	return func(object uint64) bool { return alone || own[ID(object).Share()] }, err
}

// Common reads, at one moment, what other groups copy from main, with the settings of those names.
func (ns *Namespace) Common(settings ...string) (Common, error) {
	c := Common{Format: kv.Format, Cluster: ns.cluster, Settings: make(map[string][]byte, len(settings))}
	err := ns.store.View(func(r kv.Reader) error {
		c.Shares, c.Volumes = readPlacements(r), readVolumes(r)
		for i, v := range c.Volumes {
			if v.LostAlone {
				c.Volumes[i].Lost, c.Volumes[i].LostAlone = v.Removed, false
			}
		}
		for _, name := range settings {
			c.Settings[name] = bytes.Clone(r.Get(tCluster, []byte(settingPrefix+name)))
		}
		return nil
	})
	return c, err
}

// Follow stores a group's copy of main's records. The first call makes an empty namespace that group's, and
// nothing else may be using it then. It forgets no share and no volume, since main may have been restored.
// It stores nothing if it fails with ErrDisputed.
func (ns *Namespace) Follow(group string, c Common) error {
	if err := kv.CheckFormat(c.Format); err != nil {
		return fmt.Errorf("the records of the group main: %w", err)
	}
	err := ns.store.Update(func(w kv.Writer) error {
		if ns.group == mainGroup && len(readPlacements(w))+len(readVolumes(w)) == 0 {
			w.Put(tCluster, keyGroup, []byte(group))
			w.Put(tCluster, keyClusterID, []byte(c.Cluster))
		} else if ns.group != group || ns.cluster != c.Cluster {
			return fmt.Errorf("this is the metadata of group %s of cluster %s, and not of group %s of %s; check `store`", ns.group, ns.cluster, group, c.Cluster)
		}
		if err := checkHeld(c.Shares, group, readShares(w)); err != nil {
			return err
		}
		for _, p := range c.Shares {
			putPlacement(w, p)
		}
		for _, v := range c.Volumes {
			ns.followVolume(w, v)
		}
		for name, value := range c.Settings {
			putChanged(w, []byte(settingPrefix+name), value)
		}
		return nil
	})
	if err == nil && ns.group != group {
		ns.group, ns.cluster = group, c.Cluster
	}
	return err
}

// followVolume never takes back what cannot be taken back, and never gives up a good copy because main has removed
// its volume. Both matter only after a restore, or a removal that was interrupted.
func (ns *Namespace) followVolume(w kv.Writer, v Volume) {
	var own Volume
	if value := w.Get(tCluster, key(volumePrefix).volume(v.ID)); value != nil {
		own = decodeVolume(v.ID, value)
	}
	if v.Name == "" || own.Removed {
		return
	}
	if v.Removed && own.InUse() {
		if ns.vacateAll(w, []Volume{own}) != nil {
			v.Removed, v.Lost, v.Draining, v.Absent = false, false, true, false
		}
	}
	if v.Lost, v.Claimed = v.Lost || own.Lost, v.Claimed || own.Claimed; v != own {
		putVolume(w, v)
	}
}
