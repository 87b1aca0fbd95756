package config

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/tiers"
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
	line int // zero if it is not from the text that is being read
}

func (c claim) String() string {
	if c.line == 0 {
		return fmt.Sprintf("the volume %q", c.name)
	}
	return fmt.Sprintf("the volume %q on line %d", c.name, c.line)
}

type place struct{ server, path string }

func newVolumeIndex() volumeIndex {
	return volumeIndex{names: map[string]claim{}, places: map[place]claim{}, above: map[place]claim{}}
}

func (x *volumeIndex) add(e *entry, spec tiers.Spec, l location) {
	at := e.given["url"]
	err := x.addPlace(spec, l, at.Line)
	if err == nil {
		at = cmp.Or(e.given["name"], at)
		err = cmp.Or(checkVolumeName(spec.Name), x.addName(spec.Name, at.Line))
	}
	if err != nil {
		at.Failf("%v", err)
	}
}

func checkVolumeName(name string) error {
	switch lower := strings.ToLower(name); {
	case checkName(name) != nil:
		return fmt.Errorf("the volume cannot be named %q after its url; add a name", name)
	case slices.Contains(tierNames, lower) || lower == "writer" || lower == "readers":
		return fmt.Errorf("a volume cannot be called %q, which is a selector in objectives; give it another name", name)
	}
	return nil
}

func (x *volumeIndex) addName(name string, line int) error {
	lower := strings.ToLower(name)
	switch other, taken := x.names[lower]; {
	case taken && other.line == 0:
		return fmt.Errorf("another volume is called %q; give each its own name", other.name)
	case taken:
		return fmt.Errorf("the volume on line %d is also called %q; give each its own name", other.line, other.name)
	}
	x.names[lower] = claim{name, line}
	return nil
}

// addPlace keeps volumes apart: two in one place would pass for two copies where there is one.
func (x *volumeIndex) addPlace(spec tiers.Spec, l location, line int) error {
	here := place{l.server(spec.Endpoint), l.path}
	if other, taken := x.places[here]; taken {
		return fmt.Errorf("%s is also %v; list it once", spec.URL, other)
	}
	if other, holds := x.above[here]; holds {
		return fmt.Errorf("%s contains %v; give each its own folder", spec.URL, other)
	}
	own := claim{spec.Name, line}
	for up := here; up.path != path.Dir(up.path); {
		up.path = path.Dir(up.path)
		if other, inside := x.places[up]; inside {
			return fmt.Errorf("%s is inside %v; give each its own folder", spec.URL, other)
		}
		x.above[up] = own
	}
	x.places[here] = own
	return nil
}
