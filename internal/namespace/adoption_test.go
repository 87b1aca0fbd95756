package namespace

import (
	"strconv"
	"testing"
)

func TestAHalfForgottenAdoptionPassesTheCheck(t *testing.T) {
	f := newFixture(t)
	a := Adoption{Volume: 1, Folders: 2}
	f.must(f.ns.Update(f.share, func(tx *Tx) error {
		for _, entries := range []int{1, forgetAtOnce} {
			folder := SourceFolder{ID: tx.NewID()}
			tx.SaveSourceFolder(a.Volume, folder)
			for i := range entries {
				tx.SaveSighting(folder.ID, FileKey+strconv.Itoa(i), Sighting{})
			}
		}
		tx.SaveAdoption(a)
		return nil
	}))
	for _, last := range []bool{false, true} {
		f.must(f.ns.Update(f.share, func(tx *Tx) error {
			a, _ = tx.Adoption(a.Volume)
			done, err := tx.ForgetAdoption(a)
			if done != last {
				t.Errorf("done is %t, want %t", done, last)
			}
			return err
		}))
		f.check()
	}
}
