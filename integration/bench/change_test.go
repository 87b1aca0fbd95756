package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/terracefs/terrace/namespace"
	"github.com/terracefs/terrace/tiers"
)

const (
	filesPerFolder = 1000
	changes        = 200

	changeObjectives = `objectives:
  - {name: protect, path: /ai/data, place_on: far}
  - {name: cold, when: idle > 30d, confine_to: far}`
)

var manyFiles = flag.Int("files", 1_000_000, "how many files a large namespace has")

func folderPath(n int) string { return fmt.Sprint("/ai/data/", n) }

// populate records files that are aligned, a folder to a transaction. Their objects are never made.
func (c *cluster) populate(files int) {
	// Each is recorded as the engine leaves a real one.
	c.Write("/ai/data/model", "near", "old bytes")
	c.align("/ai/data/model")
	model := c.Inode("/ai/data/model")
	near, far := namespace.VolumeID(c.Member("near").ID), namespace.VolumeID(c.Member("far").ID)
	for n := range files / filesPerFolder {
		dir := c.Create(folderPath(n), namespace.Dir)
		c.Must(c.Namespace.Update(dir.Share(), func(tx *namespace.Tx) error {
			onNear, onFar := tx.Reserve(near, filesPerFolder), tx.Reserve(far, filesPerFolder)
			for i := range filesPerFolder {
				ino, _, err := tx.Create(namespace.Cred{}, dir, fmt.Sprint("old-", i), namespace.NewFile{Type: namespace.Regular})
				if err != nil {
					return err
				}
				ino.Copies = []namespace.Copy{{Volume: near, Object: onNear[i]}, {Volume: far, Object: onFar[i]}}
				ino.Size, ino.Checksum, ino.Version, ino.Safe = model.Size, model.Checksum, model.Version, model.Safe
				ino.Writer, ino.Used, ino.Alarm = model.Writer, model.Used, model.Alarm
				if err := tx.Save(ino); err != nil {
					return err
				}
			}
			return nil
		}))
	}
	c.settle()
}

// changeAmong times changes one after another, each until its file is aligned: a new file is written
// and sealed in some folder, and then renamed into another.
func changeAmong(b *testing.B, files int) side {
	c := startCluster(b, changeObjectives, folder(b, "near", tiers.NVMe), folder(b, "far", tiers.NAS))
	c.populate(files)
	rng := rand.New(rand.NewPCG(1, 2))
	freshPath := func() string { return fmt.Sprintf("%s/%x", folderPath(rng.IntN(files/filesPerFolder)), rng.Uint64()) }
	return side{
		name: fmt.Sprint(files, " files"),
		run: func() {
			for range changes / 2 {
				written, renamed := freshPath(), freshPath()
				c.Write(written, "near", "new bytes")
				c.align(written)
				c.Rename(written, renamed)
				c.align(renamed)
			}
		},
		finish: c.settle,
	}
}

func BenchmarkChange(b *testing.B) {
	compare(b, row{work: changeAmong(b, max(*manyFiles, filesPerFolder)), peer: changeAmong(b, 10_000), amount: changes, unit: "changes", target: 1 / 1.5})
}
