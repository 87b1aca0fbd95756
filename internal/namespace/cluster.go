package namespace

import (
	"bytes"
	"fmt"

	"github.com/terracefs/terrace/internal/kv"
)

// The keys of the cluster-wide records start with one of these. They are stored: never change one.
const (
	sharePrefix     = "share/"   // name → the number of a share that this group has
	placementPrefix = "placed/"  // name → the Placement of any group's share
	volumePrefix    = "volume/"  // volume → its record
	clientPrefix    = "client/"  // owner: it may reclaim its state
	settingPrefix   = "setting/" // name → another package's value
	asidePrefix     = "aside/"   // volume, object: a restore has set it aside
	// A share that was added after the backup may begin empty, once, although it has been served.
	mayBeginPrefix = "begin/" // name
)

// The other cluster-wide records, but for the format, which is package kv's.
var (
	keyClusterID = []byte("id")
	keyBoot      = []byte("boot")
	keyGroup     = []byte("group") // absent in main
)

// Share is a tree of files with a name.
type Share struct {
	ID   ShareID `json:"id"`
	Name string  `json:"name"`
}

// Shares lists every share that was ever added to this group, by name.
func (ns *Namespace) Shares() (shares []Share, err error) {
	err = ns.store.View(func(r kv.Reader) error {
		shares = readShares(r)
		return nil
	})
	return shares, err
}

func readShares(r kv.Reader) (shares []Share) {
	for k, value := range r.Scan(tCluster, []byte(sharePrefix), nil) {
		shares = append(shares, Share{ShareID(uvarint(value)), string(k[len(sharePrefix):])})
	}
	return shares
}

// AddShare returns the share of that name, making it if need be. A new share's root is open to all
// and sticky, like /tmp, because a squashed root could otherwise never create the first folder.
func (ns *Namespace) AddShare(name string) (Share, error) {
	share := Share{Name: name}
	err := ns.store.Update(func(w kv.Writer) error {
		k := []byte(sharePrefix + name)
		var err error
		if share.ID, err = ns.numberShare(w, name); err != nil || w.Get(tCluster, k) != nil {
			return err
		}
		var e encoder
		e.uint(uint64(share.ID))
		w.Put(tCluster, k, e)
		putChanged(w, []byte(mayBeginPrefix+name), nil)
		tx := Tx{View: View{r: w, share: share.ID}, Now: ns.now(), w: w}
		root := &Inode{ID: share.ID.Root(), Type: Dir, Mode: modeSticky | 0o777, Links: 2, Atime: tx.Now}
		root.Size = folderSize
		root.Modify(tx.Now)
		return tx.insert(root)
	})
	return share, err
}

// numberShare returns the id of a share that this group has, or may make.
func (ns *Namespace) numberShare(w kv.Writer, name string) (ShareID, error) {
	all := readPlacements(w)
	p, placed := placementOf(all, name)
	held := w.Get(tCluster, []byte(sharePrefix+name)) != nil
	switch {
	case !placed && ns.group == mainGroup:
		return freeShare(all, name, 1)
	case !placed:
		return 0, fmt.Errorf("the group main does not know share %s; restart it with this configuration first", name)
	case p.Group != ns.group:
		return 0, p.Misplaced(ns.group)
	case !held && w.Get(tInodes, idKey(p.ID.Root())) != nil:
		return 0, fmt.Errorf("a restore of group %s has left share %s out, and has not verified its files; run `mds restore` again with this configuration, "+
			"on a backup from before that restore", p.Group, name)
	case !held && p.Made && w.Get(tCluster, []byte(mayBeginPrefix+name)) == nil:
		return 0, fmt.Errorf("group %s has served share %s, and this store does not have it; check `store`, or run `mds restore`", p.Group, name)
	case ns.group == mainGroup:
		p.Made = true
		putPlacement(w, p)
	}
	return p.ID, nil
}

// Clients lists the owner strings of the NFS clients that may hold state.
func (ns *Namespace) Clients() (owners []string, err error) {
	err = ns.store.View(func(r kv.Reader) error {
		for k := range r.Scan(tCluster, []byte(clientPrefix), nil) {
			owners = append(owners, string(k[len(clientPrefix):]))
		}
		return nil
	})
	return owners, err
}

// RememberClient records that a client may reclaim its state after a restart, or that it may not.
func (ns *Namespace) RememberClient(owner string, remember bool) error {
	return ns.store.Update(func(w kv.Writer) error {
		k := []byte(clientPrefix + owner)
		(&Tx{w: w}).mark(tCluster, k, w.Get(tCluster, k) != nil, remember)
		return nil
	})
}

// Setting returns a value that another package stored, or nil.
func (ns *Namespace) Setting(name string) (value []byte, err error) {
	err = ns.store.View(func(r kv.Reader) error {
		value = bytes.Clone(r.Get(tCluster, []byte(settingPrefix+name)))
		return nil
	})
	return value, err
}

// SetSetting stores a value that must survive a restart. An empty one removes it.
func (ns *Namespace) SetSetting(name string, value []byte) error {
	return ns.store.Update(func(w kv.Writer) error {
		if k := []byte(settingPrefix + name); len(value) == 0 {
			w.Delete(tCluster, k)
		} else {
			w.Put(tCluster, k, value)
		}
		return nil
	})
}
