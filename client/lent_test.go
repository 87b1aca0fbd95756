package client_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestAKeptDescriptorDoesNotFollowAFileToMoreTrust(t *testing.T) {
	cl := startCluster(t, ownVolume(folderVolume(t)))
	cl.config.Shares[0].Secure = false // so that this test may be root
	cl.restart(cl.relay())
	root, err := nfs4client.Mount(t.Context(), nfs4client.Options{
		Config: nfs4client.Config{Addr: cl.NFSAddr.String(), Owner: "admin", Cred: rpc.Cred{Flavor: rpc.AuthSys}}, Root: "ai",
	})
	must(t, err)
	defer root.Abandon()
	c, data := cl.dial(client.Options{}), seeded(11, 1<<20)
	for name, change := range map[string]nfs4client.NewAttrs{
		"setuid": {Mode: new(uint32(0o4755))}, "sealed-setuid": {Mode: new(uint32(0o4755))}, "sealed-owner": {UID: new(uint32(54321))},
	} {
		must(t, errors.Join(c.WriteFile(name, data, 0o644), c.Chmod(name, 0o644)))
		objects, _ := filepath.Glob(fmt.Sprintf("%s/objects/*/%016x", cl.config.Volumes[0].URL, cl.inode(name).Copies[0].Object))
		kept, err := os.OpenFile(objects[0], os.O_WRONLY, 0) // as good as the one that was lent
		must(t, err)
		sealed := func() { testenv.Eventually(t, "the seal", func() bool { return cl.inode(name).Intent == nil }) }
		if name != "setuid" {
			sealed()
		}
		before := cl.inode(name)
		set := root.At(name)
		set.SetAttr(nfs4.AnonymousStateID, change)
		must(t, root.Do(t.Context(), set))
		_, err = kept.WriteAt([]byte("late"), 0)
		must(t, errors.Join(err, kept.Close()))
		sealed()
		wantFile(t, c, name, data)
		after, err := c.Stat(name)
		must(t, err)
		if (after.Mode()&fs.ModeSetuid != 0) != (change.Mode != nil) || !after.ModTime().Equal(before.Mtime) && name != "setuid" {
			t.Errorf("%s has the mode %v, and its time went from %v to %v", name, after.Mode(), before.Mtime, after.ModTime())
		}
	}
}
