package config

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/terracefs/terrace/tiers"
)

// volumeIndex finds volumes that clash by name or by place.
type volumeIndex struct {
	names  map[string]claim
	places map[place]claim
	above  map[place]claim // the folders that hold a volume somewhere below

	expanded   int  // locations seen, valid or not
	incomplete bool // an entry was left out for a mistake
}

type claim struct {
	name string
	line int
}

type place struct{ server, path string }

func newVolumeIndex() volumeIndex {
	return volumeIndex{names: map[string]claim{}, places: map[place]claim{}, above: map[place]claim{}}
}

func (x *volumeIndex) add(e *entry, spec tiers.Spec, l location) {
	if x.addPlace(e, spec, l) {
		x.addName(e, spec.Name)
	}
}

func (x *volumeIndex) addName(e *entry, name string) {
	at, lower := cmp.Or(e.given["name"], e.given["url"]), strings.ToLower(name)
	other, taken := x.names[lower]
	switch {
	case checkName(name) != nil:
		at.Failf("the volume cannot be named %q after its url; add a name", name)
	case slices.Contains(tierNames, lower) || lower == "writer" || lower == "readers":
		at.Failf("a volume cannot be called %q, which is a selector in objectives; give it another name", name)
	case taken:
		at.Failf("the volume on line %d is also called %q; give each its own name", other.line, other.name)
	default:
		x.names[lower] = claim{name, at.Line}
	}
}

// addPlace keeps volumes apart: two in one place would pass for two copies where there is one.
func (x *volumeIndex) addPlace(e *entry, spec tiers.Spec, l location) bool {
	at, here := e.given["url"], place{l.server(spec.Endpoint), l.path}
	if other, taken := x.places[here]; taken {
		at.Failf("%s is also the volume %q on line %d; list it once", spec.URL, other.name, other.line)
		return false
	}
	if other, holds := x.above[here]; holds {
		at.Failf("%s contains the volume %q on line %d; give each its own folder", spec.URL, other.name, other.line)
		return false
	}
	own := claim{spec.Name, at.Line}
	for up := here; up.path != "/"; {
		up.path = path.Dir(up.path)
		if other, inside := x.places[up]; inside {
			at.Failf("%s is inside the volume %q on line %d; give each its own folder", spec.URL, other.name, other.line)
			return false
		}
		x.above[up] = own
	}
	x.places[here] = own
	return true
}
