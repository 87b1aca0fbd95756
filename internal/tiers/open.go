package tiers

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// kinds opens a volume by the scheme of its URL. A folder has none.
var kinds = map[string]func(Spec, *url.URL, Marker) (Volume, error){
	"":    openFolder,
	"nfs": openExport,
	"s3":  openBucket,
}

// Open returns the volume that a Spec describes, which must carry marker. It does no I/O.
func Open(spec Spec, marker Marker) (Volume, error) {
	u, err := parseURL(spec)
	if err != nil {
		return nil, fmt.Errorf("volume %s: %w", spec.Name, err)
	}
	open := kinds[u.Scheme]
	if spec.Source != "" {
		open = sourceKinds[u.Scheme]
	}
	v, err := open(spec, u, marker)
	if err != nil {
		return nil, fmt.Errorf("volume %s: url %q: %w", spec.Name, spec.URL, err)
	}
	return v, nil
}

func isFolder(spec Spec) bool { return strings.HasPrefix(spec.URL, "/") }

func parseURL(spec Spec) (*url.URL, error) {
	if isFolder(spec) { // a path is taken as it is, with any % or ?
		return &url.URL{Path: spec.URL}, nil
	}
	u, err := url.Parse(spec.URL)
	switch {
	case err != nil:
		return nil, err
	case u.User != nil:
		return nil, errors.New("its url must not hold credentials")
	case u.Scheme == "" || kinds[u.Scheme] == nil || u.Hostname() == "" || u.Fragment != "":
		return nil, fmt.Errorf("url %q is not an absolute folder, nfs://HOST/EXPORT or s3://BUCKET/PREFIX", spec.URL)
	}
	return u, nil
}
