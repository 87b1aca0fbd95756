package nfs

import (
	"context"

	"github.com/terracefs/terrace/internal/namespace"
)

// Steward knows the shares' quotas, and how safe their files are.
type Steward interface {
	// Allowance returns the bytes that a share's quota still lets it add on a volume: math.MaxInt64
	// with no quota, and less than zero once that is exceeded. It reads only memory. It may be a tick
	// old, and counts sizes as they are on record in the namespace, those of open files included.
	Allowance(share namespace.ShareID, volume namespace.VolumeID) int64
	// Space returns what df should show, if the share has a quota or is confined to some volumes.
	Space(share namespace.ShareID) (total, free int64, limited bool)
	// FolderStatus returns "writing", "complete", "safe" or "lost". It may walk the folder, and is
	// called under no lock.
	FolderStatus(ctx context.Context, folder namespace.ID) (string, error)
}
