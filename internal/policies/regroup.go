package policies

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
)

// MoveShare takes a share's stagings from one group's namespace to another's, and has the share evaluated there.
// No Engine may be using either. It can be repeated.
func MoveShare(share string, from, to *namespace.Namespace) error {
	old, next := &Engine{ns: from}, &Engine{ns: to}
	left, errLeft := old.readInForce()
	gained, errGained := next.readInForce()
	if err := cmp.Or(errLeft, errGained, oweSweeps(from, to)); err != nil {
		return err
	}
	top := "/" + share
	inShare := func(s staging) bool { return strings.HasPrefix(string(s.Path)+"/", top+"/") }
	for _, s := range left.Stagings {
		if inShare(s) {
			gained.Stagings = append(slices.DeleteFunc(gained.Stagings, func(o staging) bool { return o.key() == s.key() }), s)
		}
	}
	// One of the groups may have lagged behind the objectives, or the volumes.
	gained.Owed = append(gained.Owed, []byte(top))
	if err := next.writeInForce(gained); err != nil {
		return err
	}
	left.Stagings = slices.DeleteFunc(left.Stagings, inShare)
	return old.writeInForce(left)
}

// oweSweeps has a group sweep the volumes on which another has not evaluated its files in the same way.
func oweSweeps(from, to *namespace.Namespace) error {
	volumes, err := to.Volumes()
	for _, v := range volumes {
		theirs, errTheirs := from.Setting(standingSetting(v.ID))
		ours, errOurs := to.Setting(standingSetting(v.ID))
		if err = cmp.Or(err, errTheirs, errOurs); err == nil && !bytes.Equal(theirs, ours) {
			err = to.SetSetting(standingSetting(v.ID), nil)
		}
	}
	return err
}
