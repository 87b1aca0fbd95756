package backup

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"time"

	"github.com/terracefs/terrace/tiers"
)

const probeTimeout = 15 * time.Second

// Opener is tiers.Open, or a stand-in.
type Opener func(tiers.Spec, tiers.Marker) (tiers.Volume, error)

// attach opens a volume that answers and has the marker.
func (open Opener) attach(ctx context.Context, spec tiers.Spec, marker tiers.Marker) (tiers.Volume, error) {
	v, err := open(spec, marker)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if _, err := v.Probe(ctx); err != nil {
		return nil, errors.Join(err, v.Close())
	}
	return v, nil
}

// A volume does nothing for a caller who does not know its marker, but its refusal says what it is.
var (
	otherCluster = regexp.MustCompile(`belongs to cluster "(\w+)"`)
	otherVolume  = regexp.MustCompile(`marked as volume (\d+)`)
)

// discover opens a volume whose number is not known, nor its cluster if that is empty.
func (open Opener) discover(ctx context.Context, spec tiers.Spec, cluster string) (tiers.Volume, tiers.Marker, error) {
	marker := tiers.Marker{Cluster: cluster}
	for {
		v, err := open.attach(ctx, spec, marker)
		if !errors.Is(err, tiers.ErrWrongVolume) {
			return v, marker, err
		}
		tried := marker
		if found := otherCluster.FindStringSubmatch(err.Error()); found != nil && marker.Cluster == "" {
			marker.Cluster = found[1]
		} else if found := otherVolume.FindStringSubmatch(err.Error()); found != nil && marker.Volume == 0 {
			number, _ := strconv.ParseUint(found[1], 10, 32)
			marker.Volume = uint32(number)
		}
		if marker == tried {
			return nil, marker, err
		}
	}
}
