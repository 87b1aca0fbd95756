package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/yamlfile"
)

// ParseVolumes reads one item of volumes, by the rules of terrace.yaml, as if it came after others.
func ParseVolumes(item []byte, others []tiers.Spec) ([]tiers.Spec, error) {
	index, err := indexOf(others)
	if err != nil {
		return nil, err
	}
	root, err := yamlfile.Parse("the volume", item)
	if err != nil {
		return nil, err
	}
	p := &parser{volumes: index}
	p.volume(root)
	if problems, ok := errors.AsType[yamlfile.Problems](root.Err()); ok {
		lines := make([]string, len(problems))
		for i, problem := range problems {
			lines[i] = strings.TrimPrefix(problem.Key+": "+problem.Text, ": ")
		}
		return nil, errors.New(strings.Join(lines, "\n"))
	}
	for _, spec := range p.config.Volumes {
		if !path.IsAbs(spec.URL) && !strings.Contains(spec.URL, "://") {
			return nil, fmt.Errorf("url: %q is a relative path; write the folder in full, as it is on the mds's machine", spec.URL)
		}
	}
	return p.config.Volumes, root.Err()
}

// CheckApart reports the first volume that shares a name or a place with an earlier one.
func CheckApart(specs []tiers.Spec) error {
	_, err := indexOf(specs)
	return err
}

func indexOf(specs []tiers.Spec) (volumeIndex, error) {
	index := newVolumeIndex()
	index.expanded = len(specs)
	for _, spec := range specs {
		l := location{scheme: folder, path: spec.URL}
		if u, err := url.Parse(spec.URL); err == nil && u.Scheme != "" {
			l = location{scheme: scheme(u.Scheme), host: u.Hostname(), port: cmp.Or(u.Port(), nfsPort), path: path.Join("/", u.Path)}
		}
		if err := cmp.Or(index.addPlace(spec, l, 0), index.addName(spec.Name, 0)); err != nil {
			return index, fmt.Errorf("volume %s: %w", spec.Name, err)
		}
	}
	return index, nil
}
