package backup

import (
	"context"
	"errors"
	"time"

	"github.com/terracefs/terrace/internal/tiers"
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

// discover opens a volume whose number is not known, nor its cluster if that is empty. A volume does
// nothing for a caller who does not know its marker, but its refusal says what that is.
func (open Opener) discover(ctx context.Context, spec tiers.Spec, cluster string) (tiers.Volume, tiers.Marker, error) {
	marker := tiers.Marker{Cluster: cluster}
	v, err := open.attach(ctx, spec, marker)
	if other, ok := errors.AsType[*tiers.MarkerError](err); ok && (cluster == "" || cluster == other.Found.Cluster) {
		marker = other.Found
		v, err = open.attach(ctx, spec, marker)
	}
	return v, marker, err
}
