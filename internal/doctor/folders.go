package doctor

import (
	"fmt"
	"path"

	"github.com/terracefs/terrace/internal/exam"
)

const hiddenFolders = "The volume would not show its folders."

// judgeFolders wants no user but root and the given one to reach the backing files, or to replace their folder.
func (n *notes) judgeFolders(where, dir string, found exam.Volume, user uint32) {
	const sticky, othersWrite, othersAny = 0o1000, 0o022, 0o077
	foreign := func(p *exam.Permissions) bool { return p.UID != 0 && p.UID != user }
	top, objects := found.Top, found.Objects
	if top == nil {
		n.add(skipped(checkFolders, hiddenFolders), where)
		return
	}
	if objects != nil && objects.NotFolder { // chown and chmod would follow a symlink
		n.addSeen(problem(checkFolders, "Something that is not a folder stands in place of the folder of the backing files.",
			fmt.Sprintf("On that host, find out who put it there: ls -ld %s", Quote(path.Join(dir, exam.ObjectsDir)))), where, describe(objects))
		return
	}
	open := objects != nil && (foreign(objects) || objects.Mode&othersAny != 0)
	if open {
		n.addSeen(problem(checkFolders, "Local users can enter the folder of the backing files, and learn the handles and owners that guard them.",
			fmt.Sprintf("On that host, run: chown %d %s && chmod 700 %[2]s", user, Quote(path.Join(dir, exam.ObjectsDir)))), where, describe(objects))
	}
	switch shared := top.Mode&othersWrite != 0; {
	case foreign(top) || shared && top.Mode&sticky == 0:
		n.addSeen(problem(checkFolders, "Local users can rename or replace what is at the top of the volume.",
			fmt.Sprintf("On that host, run: chown %d %s && chmod +t %[2]s", user, Quote(dir))), where, describe(top))
	case open:
	case objects == nil && found.Refused():
		n.add(skipped(checkFolders, hiddenFolders), where)
	case objects == nil && shared:
		n.add(skipped(checkFolders, "The volume has no folder for backing files yet, and a local user could make it first."), where)
	default:
		n.add(ok(checkFolders, "Local users cannot reach the backing files."), where)
	}
}

func describe(p *exam.Permissions) error { return fmt.Errorf("mode %04o, owner %d", p.Mode, p.UID) }
