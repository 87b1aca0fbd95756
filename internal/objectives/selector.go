package objectives

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/hostlist"
	"github.com/terracefs/terrace/internal/yamlfile"
)

// Volume is what a selector can see of a volume.
type Volume struct {
	Name   string
	Tier   string
	Host   string
	Labels map[string]string
}

type selectorKind uint8

const (
	byName selectorKind = iota // of a volume or, failing that, of a host
	byTier
	byLabel
	byHostList
	byWriter
	byReaders
)

const writerWord, readersWord = "writer", "readers"

var tierNames = []string{"nvme", "nas", "s3"}

// Selector picks volumes: by name, tier, label or host list, or as the NVMe of a file's writer or readers.
type Selector struct {
	kind       selectorKind
	text       string
	key, value string          // of a label
	names      map[string]bool // of a host list
	at         yamlfile.Pos
}

// ParseSelector reads a selector as a command gives it.
func ParseSelector(text string) (Selector, error) {
	if text = strings.TrimSpace(text); text == "" {
		return Selector{}, errors.New("the selector is empty; write a volume, a host, a tier, a label or a host list")
	}
	return parseSelector(text)
}

func parseSelector(text string) (Selector, error) {
	if key, value, ok := strings.Cut(text, "="); ok {
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if key == "" || value == "" || strings.ContainsAny(value, "=,") {
			return Selector{}, fmt.Errorf("%q is not a label; write one key and one value, as in rack=a", text)
		}
		return Selector{kind: byLabel, text: key + "=" + value, key: key, value: value}, nil
	}
	s := Selector{text: strings.ToLower(text)}
	switch {
	case s.text == readersWord:
		s.kind = byReaders
	case s.text == writerWord:
		s.kind = byWriter
	case slices.Contains(tierNames, s.text):
		s.kind = byTier
	default:
		return s, s.parseNames()
	}
	return s, nil
}

func (s *Selector) parseNames() error {
	names, err := hostlist.Expand(s.text)
	if err != nil {
		return err
	}
	if strings.ContainsAny(names[0], ", \t") {
		return fmt.Errorf("%q is not one selector; write a host list, as in gpu[01,03], or in a file write several as a list, as in [nvme, nas]", s.text)
	}
	if names[0] != s.text {
		s.kind, s.names = byHostList, make(map[string]bool, len(names))
		for _, name := range names {
			s.names[name] = true
		}
	}
	return nil
}

// String returns the selector in a standard spelling. Equal strings select the same volumes.
func (s Selector) String() string { return s.text }

// IsWriter reports whether the selector stands for the NVMe of the host that wrote the file.
func (s Selector) IsWriter() bool { return s.kind == byWriter }

// IsReaders reports whether the selector stands for the NVMe of each host that has read the file.
func (s Selector) IsReaders() bool { return s.kind == byReaders }

// Select returns the indexes of the volumes that the selector picks. For writer and readers, which
// depend on the file, it returns none.
func (s Selector) Select(volumes []Volume) []int {
	switch s.kind {
	case byTier:
		return indexes(volumes, func(v Volume) bool { return v.Tier == s.text })
	case byLabel:
		return indexes(volumes, func(v Volume) bool { return v.Labels[s.key] == s.value })
	case byHostList:
		return indexes(volumes, func(v Volume) bool {
			known := v.knownAs()
			return slices.ContainsFunc(known[:], func(name string) bool { return s.names[name] })
		})
	case byName:
		if named := indexes(volumes, func(v Volume) bool { return strings.EqualFold(v.Name, s.text) }); named != nil {
			return named
		}
		return indexes(volumes, func(v Volume) bool {
			known := v.knownAs()
			return slices.Contains(known[:], s.text)
		})
	default:
		return nil
	}
}

// knownAs returns the volume's name, its host, and its host without the domain.
func (v Volume) knownAs() [3]string {
	host := strings.ToLower(v.Host)
	short, _, dotted := strings.Cut(host, ".")
	if dotted {
		if _, err := netip.ParseAddr(host); err == nil {
			short = host
		}
	}
	return [3]string{strings.ToLower(v.Name), host, short}
}

func indexes(volumes []Volume, match func(Volume) bool) []int {
	var found []int
	for i, v := range volumes {
		if match(v) {
			found = append(found, i)
		}
	}
	return found
}
