package namespace

import "testing"

// heldAsX returns a share whose file "other" has a second name, which is held as the x of a set.
func heldAsX(t *testing.T) *fixture {
	f := newFixture(t)
	f.must(f.create(root, "step", Dir, 0o755))
	f.write("older", 5, 1)
	f.write("other", 5, 1)
	f.must(f.link("other", "step/x"))
	f.must(f.at("step/x", func(tx *Tx, at Place) error {
		tx.Enrol(f.share.Root(), at.Dir, "step")
		return nil
	}))
	f.must(f.remove(root, "step/x"))
	return f
}

func TestAHeldNameThatGivesWayMayBeTheDeletedFilesOwn(t *testing.T) {
	f := heldAsX(t)
	f.must(f.create(root, "step/x", Dir, 0o755))
	f.must(f.link("other", "step/x/y"))
	f.must(f.remove(root, "step/x/y"))
	if links := f.stat("other").Links; links != 2 {
		t.Errorf("it counts %d names, and has its own and a held one", links)
	}
}

func TestAHeldNameThatGivesWayMayBeTheReplacedFilesOwn(t *testing.T) {
	f := heldAsX(t)
	f.must(f.link("other", "step/.nfs1"))
	f.must(f.link("older", "step/x"))
	f.must(f.rename(root, "step/x", "step/.nfs1"))
	if links := f.stat("other").Links; links != 1 {
		t.Errorf("it counts %d names, and has only its own", links)
	}
}
