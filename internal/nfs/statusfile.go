package nfs

import (
	"errors"
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/data"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
)

// Every folder has a file of this name, which is on no record and in no listing.
//
// A client shares one size and one page cache among all who have a file open, so a file whose text
// changed could be read with the wrong length. Each word is therefore a file of its own, with a
// handle of its own, which never changes; the name passes from one to the next as if by a rename.
// Linux sends an OPEN for every open(2) of a file that is not delegated. If that names a word which
// no longer holds, NFS4ERR_NOENT makes it drop the name and open it afresh.
const statusName = ".terrace-status"

// statusFile tells apart the files that a folder's status name can lead to.
type statusFile struct {
	word statusWord
	// alias is zero for an OPEN by name, and differs from one LOOKUP to the next. Linux tries an
	// open(2) three times, and with others opening too it could meet an outdated handle each time and
	// fail with ESTALE. Its last try begins with a LOOKUP: given another handle, it opens by name.
	alias uint8
}

// aliases bounds the inodes that a client caches for one word.
const aliases = 255

// statusBit turns a folder's id into that of its status file. No share's files have it.
const statusBit namespace.ID = 1 << 63

// statusFileID keeps a status file's inode number apart from all serial numbers. The words share
// it, or cp(1) would complain of a file that was replaced between its stat and its open.
const statusFileID = 1 << 62

// statusOperations stand in for those that would look for a status file's bytes on a volume.
var statusOperations = map[nfs4.Op]operation{
	nfs4.OpRead:      (*compound).readStatus,
	nfs4.OpSeek:      (*compound).seekStatus,
	nfs4.OpLayoutGet: func(*compound) error { return data.ErrNoLayout },
	nfs4.OpCommit:    func(*compound) error { return nfs4.ErrInval },
	nfs4.OpLookup:    func(*compound) error { return nfs4.ErrNotDir },
	nfs4.OpSecInfo:   func(*compound) error { return nfs4.ErrNotDir },
}

func (c *compound) namesStatus(name string) bool {
	return name == statusName && c.opts.Steward != nil && c.current.id != pseudoRoot
}

// statusInode makes up the record of the current file. It outlives its folder, like any file that
// is open, since Linux does not close a file whose attributes it cannot get.
func (c *compound) statusInode() (*namespace.Inode, error) {
	ino := &namespace.Inode{ID: c.current.id, Type: namespace.Regular, Ctime: time.Now()}
	switch dir, err := c.ns.Inode(c.current.id &^ statusBit); {
	case err == nil:
		ino.Links, ino.UID, ino.GID, ino.Ctime = 1, dir.UID, dir.GID, dir.Ctime
		ino.Mode = dir.Mode & (dir.Mode << 2) & 0o444 // for those who may both read and search
	case !errors.Is(err, namespace.ErrStale):
		return nil, err
	}
	ino.Size, ino.Atime, ino.Mtime = int64(len(c.current.word.text())), ino.Ctime, ino.Ctime
	return ino, nil
}

// lookupStatus moves to the current folder's status file. The last word will do, as OPEN checks it.
// A caller who may not read it gets a fixed one, whose size gives nothing away.
func (c *compound) lookupStatus() error {
	dir, err := c.searchable()
	if err != nil {
		return err
	}
	word := firstWord
	if c.cred().May(dir, namespace.Read) {
		if word, err = c.words.last(c.ctx, dir.ID); err != nil {
			return err
		}
	}
	alias := 1 + uint8(c.client.StatusLookups.Add(1)%aliases)
	c.current = cursor{id: dir.ID | statusBit, statusFile: statusFile{word, alias}}
	return nil
}

// openStatus opens a status file by its name or its handle. It never delegates one.
func (c *compound) openStatus(a *openArgs) error {
	dir, err := c.permitOpenStatus(a)
	if err != nil {
		return err
	}
	file := c.current.statusFile
	if !a.reclaim() {
		now, err := c.words.current(c.ctx, dir.ID)
		switch {
		case errors.Is(err, namespace.ErrStale), err == nil && file.word != 0 && file.word != now:
			return nfs4.ErrNoEnt
		case err != nil:
			return err
		}
		file.word = now
	}
	// They share an id, but to the client they are different files, with different stateids.
	sid, _, err := c.state.Open(c.client, state.OpenRequest{
		File: dir.ID | statusBit, Owner: fmt.Sprint(file, a.owner), Access: a.access, Reclaim: a.reclaim(),
	})
	if err != nil {
		return err
	}
	c.current = cursor{id: dir.ID | statusBit, statusFile: file}
	c.writeOpened(sid, &opening{change: namespace.FolderChange{Before: dir.Change(), After: dir.Change()}}, state.Offer{})
	c.w.Uint32(uint32(nfs4.DelegateNone))
	return nil
}

// permitOpenStatus returns the folder whose status the caller may open.
func (c *compound) permitOpenStatus(a *openArgs) (dir *namespace.Inode, err error) {
	switch {
	case a.delegated():
		return nil, nfs4.ErrBadStateID
	case a.claim == nfs4.ClaimNull:
		dir, err = c.searchable()
	default:
		if dir, err = c.ns.Inode(c.current.id &^ statusBit); errors.Is(err, namespace.ErrStale) {
			err = nfs4.ErrNoEnt
		}
	}
	switch {
	case err != nil:
		return nil, err
	case a.create && a.how != nfs4.CreateUnchecked:
		return nil, nfs4.ErrExist
	case a.writes(), a.attrs.size != nil, !c.cred().May(dir, namespace.Read|namespace.Execute):
		return nil, nfs4.ErrAccess
	}
	return dir, nil
}

func (c *compound) readStatus() error {
	sid, offset, count := c.readStateID(), c.r.Uint64(), c.r.Uint32()
	if _, err := c.readable(sid); err != nil {
		return err
	}
	text := c.current.word.text()
	rest := text[min(offset, uint64(len(text))):]
	n := min(uint64(count), uint64(len(rest)))
	c.w.Bool(n == uint64(len(rest)))
	c.w.String(rest[:n])
	return nil
}

func (c *compound) seekStatus() error {
	sid, offset, what := c.readStateID(), c.r.Uint64(), c.r.Uint32()
	size := uint64(len(c.current.word.text()))
	switch _, err := c.readable(sid); {
	case err != nil:
		return err
	case what > 1:
		return nfs4.ErrUnionNotSupp
	case offset >= size:
		return nfs4.ErrNXIO
	case what == 1: // the only hole is at the end
		offset = size
	}
	c.w.Bool(offset == size)
	c.w.Uint64(offset)
	return nil
}
