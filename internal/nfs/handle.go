package nfs

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

// A handle is this word and one cipher block: the file's id, which is never reused, and zeros, or
// for a status file which one it is. The cipher keeps a user from guessing their way past a folder
// that they may not enter.
const (
	handleFormat = 0x54520001
	handleSize   = 4 + aes.BlockSize
	keySetting   = "nfs/handle-key"
)

// pseudoRoot is the folder above the shares. It is in no share.
const pseudoRoot namespace.ID = 1

func handleCipher(ns *namespace.Namespace) (cipher.Block, error) {
	key, err := ns.Setting(keySetting)
	if err == nil && key == nil {
		key = make([]byte, aes.BlockSize)
		_, _ = rand.Read(key)
		err = ns.SetSetting(keySetting, key)
	}
	if err != nil {
		return nil, err
	}
	return aes.NewCipher(key)
}

func (s *Server) handle(id namespace.ID) []byte { return s.handleWith(id, statusFile{}) }

func (s *Server) handleWith(id namespace.ID, status statusFile) []byte {
	h := make([]byte, handleSize)
	binary.BigEndian.PutUint32(h, handleFormat)
	binary.BigEndian.PutUint64(h[4:], uint64(id))
	h[12], h[13] = byte(status.word), status.alias
	s.handles.Encrypt(h[4:], h[4:])
	return h
}

func (s *Server) parseHandle(h []byte) (cursor, error) {
	if len(h) != handleSize || binary.BigEndian.Uint32(h) != handleFormat {
		return cursor{}, nfs4.ErrBadHandle
	}
	var plain [aes.BlockSize]byte
	s.handles.Decrypt(plain[:], h[4:])
	cur := cursor{id: namespace.ID(binary.BigEndian.Uint64(plain[:])), statusFile: statusFile{statusWord(plain[8]), plain[9]}}
	if [6]byte(plain[10:]) != [6]byte{} || int(cur.word) >= len(statusTexts) || cur.word != 0 && s.opts.Steward == nil {
		return cursor{}, nfs4.ErrStale // another cluster's
	}
	return cur, nil
}

// cursor is the current or the saved filehandle, and the stateid that goes with it.
type cursor struct {
	id         namespace.ID
	statusFile // zero unless it is one
	stateID    nfs4.StateID
	absent     *Share // if set, the file is in this share of another group, and id is zero
}

// shareOf returns the share of any file that a handle can name.
func shareOf(id namespace.ID) namespace.ShareID { return (id &^ statusBit).Share() }

// moveTo makes a file the current one, if the caller may use its share.
func (c *compound) moveTo(id namespace.ID) error {
	if id == pseudoRoot {
		c.access = shareAccess{cred: namespace.Cred{UID: nobody, GID: nobody}}
	} else if err := c.enter(shareOf(id)); err != nil {
		return err
	}
	c.current = cursor{id: id}
	return nil
}

// file returns the current file. It is how an operation says that it has read all its arguments.
func (c *compound) file() (namespace.ID, error) {
	if err := c.decoded(); err != nil {
		return 0, err
	}
	if c.current.absent != nil {
		return 0, nfs4.ErrMoved
	}
	if c.current.id == 0 {
		return 0, nfs4.ErrNoFileHandle
	}
	return c.current.id, nil
}

// mutable returns the current file, if its share may be changed.
func (c *compound) mutable() (namespace.ID, error) {
	id, err := c.file()
	switch {
	case err != nil:
	case id == pseudoRoot || c.access.share.ReadOnly:
		err = nfs4.ErrROFS
	case c.current.word != 0:
		err = nfs4.ErrAccess
	}
	return id, err
}

// inode reads the current file, making up a record for a status file or the folder above
// the shares.
func (c *compound) inode() (*namespace.Inode, error) {
	id, err := c.file()
	if err != nil {
		return nil, err
	}
	if c.current.word != 0 {
		return c.statusInode()
	}
	if id != pseudoRoot {
		return c.ns.Inode(id)
	}
	boot := time.Unix(int64(c.ns.Boot()), 0)
	return &namespace.Inode{
		ID: id, Type: namespace.Dir, Mode: 0o555, Links: 2, Atime: boot, Ctime: boot, Contents: namespace.Contents{Mtime: boot},
	}, nil
}

// regular reads the current file, which must be a regular one.
func (c *compound) regular() (*namespace.Inode, error) {
	ino, err := c.inode()
	if err != nil {
		return nil, err
	}
	return ino, requireRegular(ino)
}

func requireRegular(ino *namespace.Inode) error {
	switch ino.Type {
	case namespace.Regular:
		return nil
	case namespace.Dir:
		return nfs4.ErrIsDir
	case namespace.Symlink:
		return nfs4.ErrSymlink
	}
	return nfs4.ErrWrongType
}

// readStateID decodes a stateid, which may stand for the current one (RFC 8881, 16.2.3.1.2).
func (c *compound) readStateID() nfs4.StateID { return c.current.resolve(nfs4.ReadStateID(c.r)) }

func (cur cursor) resolve(sid nfs4.StateID) nfs4.StateID {
	switch {
	case sid != nfs4.CurrentStateID:
		return sid
	case cur.stateID == nfs4.StateID{}:
		return nfs4.InvalidStateID
	}
	return cur.stateID
}

// writeStateID encodes a stateid, and makes it the current one.
func (c *compound) writeStateID(sid nfs4.StateID) {
	c.current.stateID = sid
	sid.Write(c.w)
}

// putFH sets the current file (section 18.19). It does not look the file up, so state can be given
// back for one that has been deleted.
func (c *compound) putFH() error {
	h := c.r.Opaque(nfs4.MaxHandle)
	if err := c.decoded(); err != nil {
		return err
	}
	cur, err := c.parseHandle(h)
	if err == nil {
		err = c.moveTo(cur.id)
	}
	if err == nil {
		c.current = cur
	}
	return c.orAbsent(err)
}

// putRootFH moves to the folder above the shares (section 18.21).
func (c *compound) putRootFH() error { return c.moveTo(pseudoRoot) }

// getFH returns the current filehandle (section 18.8).
func (c *compound) getFH() error {
	id, err := c.file()
	c.w.Opaque(c.handleWith(id, c.current.statusFile))
	return err
}

// saveFH remembers the current filehandle (section 18.28).
func (c *compound) saveFH() error {
	_, err := c.file()
	c.saved = c.current
	return err
}

// restoreFH goes back to the saved filehandle (section 18.27).
func (c *compound) restoreFH() error {
	if c.saved.id == 0 {
		return nfs4.ErrNoFileHandle
	}
	err := c.moveTo(c.saved.id)
	c.current = c.saved
	return err
}
