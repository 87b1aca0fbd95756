package fleet

import (
	"errors"
	"fmt"
	"testing"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/rig"
)

func TestAPollReadsABoundedPartOfWhatIsStuck(t *testing.T) {
	r := rig.New(t, nil)
	files := make([]file, 3*page)
	r.Must(r.Namespace.Update(1, func(tx *namespace.Tx) error {
		for i := range files {
			ino, _, err := tx.Create(namespace.Cred{}, namespace.ShareID(1).Root(), fmt.Sprint(i), namespace.NewFile{Type: namespace.Regular})
			if err != nil {
				return err
			}
			files[i].id = ino.ID
		}
		return nil
	}))
	f, err := New(Options{Namespace: r.Namespace})
	r.Must(err)
	seen := make(map[namespace.ID]bool)
	for poll := 1; poll <= 3; poll++ {
		files, err = f.recheck(files, func(ino *namespace.Inode) string {
			seen[ino.ID] = true
			return "stuck"
		})
		if r.Must(err); len(seen) != poll*page || len(files) != 3*page {
			t.Fatalf("after poll %d, %d files were read and %d are left", poll, len(seen), len(files))
		}
	}
	files, err = f.recheck(files, func(*namespace.Inode) string { return "" })
	if r.Must(err); len(files) != 0 {
		t.Errorf("%d files are left", len(files))
	}
}

func TestNoFileCanTakeAnObjectOnARemovedVolume(t *testing.T) {
	r := rig.New(t, nil)
	volumes, err := r.Namespace.AddVolumes("gpu1")
	r.Must(err)
	id, pooled := r.Create("/ai/a", namespace.Regular), namespace.Copy{Volume: volumes[0].ID}
	r.Must(r.Namespace.Update(1, func(tx *namespace.Tx) error {
		pooled.Object = tx.Reserve(pooled.Volume, 1)[0]
		return nil
	}))
	r.Must(r.Namespace.RemoveVolumes(volumes))
	_, err = r.Namespace.Change(id, func(_ *namespace.Tx, ino *namespace.Inode) error {
		ino.Open(pooled)
		return nil
	})
	if err == nil || errors.Is(err, namespace.ErrStale) {
		t.Errorf("opening a pooled object: %v", err)
	}
}
