package namespace

import "testing"

func TestAHeldNameThatGivesWayMayBeTheDeletedFilesOwn(t *testing.T) {
	f := newFixture(t)
	f.must(f.create(root, "step", Dir, 0o755))
	f.write("step/x", 5, 1)
	f.must(f.at("step/x", func(tx *Tx, at Place) error {
		tx.Enrol(f.share.Root(), at.Dir, "step")
		return nil
	}))
	f.must(f.link("step/x", "other"))
	f.must(f.remove(root, "step/x"))
	f.must(f.create(root, "step/x", Dir, 0o755))
	f.must(f.link("other", "step/x/y"))
	f.must(f.remove(root, "step/x/y")) // the held folder x takes the place of the held file
	if links := f.stat("other").Links; links != 2 {
		t.Errorf("it counts %d names, and has its own and a held one", links)
	}
}
