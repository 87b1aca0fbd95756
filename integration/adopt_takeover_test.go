package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// exportOldDisk gives gpu1 a second export, /old. The mode of the file "acl" shows the ACL's mask, and so
// would let in the group that the ACL keeps out.
const exportOldDisk = `
mkdir /nvme/old /old
mount --bind /nvme/old /old
cd /old
tar -xpf %s
%s
echo secret >odd/acl; chown 1000:1001 odd/acl; chmod 600 odd/acl; setfacl -m u:1002:r odd/acl
exportfs -o rw,sync,no_root_squash,no_subtree_check,fsid=2 %s:/old
sync`

func (a *adoption) onDisk(t *testing.T, script string) string {
	t.Helper()
	return a.Guest(1).Run(t, "cd /old\n"+script)
}

func (a *adoption) adoptDisk(t *testing.T) {
	archive := a.Path("branch.tar")
	shell(t, a.nasDir, lab.Command("tar", "--format=posix", "-cf", archive, a.tree.branch))
	a.Guest(1).Run(t, fmt.Sprintf(exportOldDisk, lab.Quote(archive), oddities, lab.Network))
	a.disk = a.onDisk(t, listUntouched)

	entries := must(strconv.Atoi(a.onDisk(t, findAdopted+"-printf . | wc -c")))(t)
	out := a.adoptAcrossKill(t, entries, "nfs://"+a.Guest(1).Address+"/old", "/ai/disk", "--name", "old-disk", "--take-over")
	if !strings.Contains(out, "odd/acl") {
		t.Errorf("the file with an ACL was not reported:\n%s", out)
	}
	want := strings.Replace(a.onDisk(t, listAll), "./odd/acl f 640", "./odd/acl f 600", 1)
	wantSame(t, "the export", a.exported(t, "/ai/disk", listAll), want)
}

func (a *adoption) retireDisk(t *testing.T) {
	twig, want := "disk/"+a.tree.twig, a.onDisk(t, "cd "+a.tree.twig+"\n"+listContents)
	a.readByLayout(t, twig, want).wantReadFromKnfsd(t, a.Where(t, "/ai/"+twig).Size)
	a.wantPrivate(t, "disk/odd/private")
	a.wantPrivate(t, "disk/odd/acl")
	a.stage(t, twig, want)
	wantSame(t, "the source, before anything has left it", a.onDisk(t, listUntouched), a.disk)
	a.edit(t, "disk")

	a.Wait(t, "/ai/disk")
	before := a.exported(t, "/ai/disk", listAll)
	a.Apply(t, "{name: retire, path: /ai/disk, confine_to: filer}")
	a.Wait(t, "/ai/disk")
	var left string
	defer func() { t.Logf("left on the source: %q", left) }()
	testenv.Eventually(t, "the source's files to be deleted", func() bool {
		left = a.onDisk(t, "find . -ignore_readdir_race -type f")
		return left == "./odd/.snapshot/hourly"
	})
	wantSame(t, "the export after the move", a.exported(t, "/ai/disk", listAll), before)
	a.readByLayout(t, twig, want)
}
