package tiers

import (
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"

	"github.com/terracefs/terrace/internal/exam"
)

// Every kind of volume has the same names in it, so that a mover can open an export as a folder.
const (
	markerName    = exam.MarkerName
	maxMarkerSize = 4096
	objectsDir    = exam.ObjectsDir
	// volumeFormat covers the marker, the names of the objects, and packs.
	volumeFormat = 1

	// A run of 4,096 ids shares one of 4,096 folders: 100 million objects put 24,000 in each.
	shardRunBits = 12
	shardCount   = 4096

	dirMode     = 0o700
	markerMode  = 0o644
	backingMode = 0o640
	privateMode = 0o600
)

var (
	errNoMarker = fmt.Errorf("%w: it has no %s (an empty mount point, or another disk?)", ErrWrongVolume, markerName)
	errNotEmpty = fmt.Errorf("%w: it holds %q but no %s, so that data is not this volume's", ErrWrongVolume, objectsDir, markerName)
	errClosed   = fmt.Errorf("%w: it was closed", ErrUnreachable)
)

func shardOf(id uint64) int       { return int(id >> shardRunBits % shardCount) }
func shardName(id uint64) string  { return fmt.Sprintf("%03x", shardOf(id)) }
func shardPath(id uint64) string  { return objectsDir + "/" + shardName(id) }
func objectName(id uint64) string { return fmt.Sprintf("%016x", id) }

// objectPath is shardPath and objectName, without the cost of formatting.
func objectPath(id uint64) string {
	const digits, shardEnd = "0123456789abcdef", len(objectsDir + "/000")
	path := []byte(objectsDir + "/000/0000000000000000")
	for i := range 16 {
		path[len(path)-1-i] = digits[id>>(4*i)&15]
	}
	for i := range 3 {
		path[shardEnd-1-i] = digits[shardOf(id)>>(4*i)&15]
	}
	return string(path)
}

// isShard reports whether a name in the objects folder is one of Terrace's.
func isShard(name string) bool {
	n, err := strconv.ParseUint(name, 16, 16)
	return err == nil && name == shardName(n<<shardRunBits)
}

// parseObject returns the id of an entry in a shard, unless it is something that Terrace did not put there.
func parseObject(shard, name string) (uint64, bool) {
	id, err := strconv.ParseUint(name, 16, 64)
	return id, err == nil && name == objectName(id) && shard == shardName(id)
}

func tempMarkerName() string { return fmt.Sprintf(".%s.%016x", markerName, rand.Uint64()) }

func (m Marker) encode() []byte {
	text, _ := json.Marshal(struct { // strings and numbers cannot fail
		Marker
		Format int `json:"format"`
	}{m, volumeFormat})
	return append(text, '\n')
}

// check compares the contents of a marker file with m.
func (m Marker) check(text []byte) error {
	var head struct { // alone, since a later marker's other fields may not parse
		Format int `json:"format"`
	}
	if json.Unmarshal(text, &head) == nil && head.Format > volumeFormat {
		return fmt.Errorf("%w: it has format %d, and this release reads up to format %d; run the release that wrote it, or a later one",
			ErrWrongVolume, head.Format, volumeFormat)
	}
	var found Marker
	switch err := json.Unmarshal(text, &found); {
	case err != nil:
		return fmt.Errorf("%w: its %s is damaged: %s", ErrWrongVolume, markerName, err.Error())
	case found.Cluster != m.Cluster:
		return fmt.Errorf("%w: it belongs to cluster %q, and this is %q", &MarkerError{found}, found.Cluster, m.Cluster)
	case found.Volume != m.Volume:
		return fmt.Errorf("%w: it is marked as volume %d, not %d (a swapped disk?)", &MarkerError{found}, found.Volume, m.Volume)
	}
	return nil
}

// listShards walks the objects folder, holding the names of one shard at a time.
func listShards(wrap func(error) error, readDir func(path string) ([]string, error)) iter.Seq2[uint64, error] {
	return func(yield func(uint64, error) bool) {
		shards, err := readDir(objectsDir)
		if err != nil {
			yield(0, wrap(err))
			return
		}
		for _, shard := range shards {
			if !isShard(shard) {
				continue
			}
			names, err := readDir(objectsDir + "/" + shard)
			if err != nil {
				yield(0, wrap(err))
				return
			}
			for _, name := range names {
				if id, ok := parseObject(shard, name); ok && !yield(id, nil) {
					return
				}
			}
		}
	}
}

// Path returns where the object's bytes are on its volume, for someone who has to find them by hand.
func (o Object) Path() string {
	switch {
	case o.Origin.Stamp != "":
		return o.Origin.Path
	case o.packed():
		return objectPath(o.In.Pack)
	}
	return objectPath(o.ID)
}
