package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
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

func fileName(n int) string { return fmt.Sprintf("%012d.jpg", n) }

// populate records files as the engine has left an aligned one, the model. Their objects are never made.
func (c *cluster) populate(model *namespace.Inode, files, perFolder int) {
	var dir namespace.ID
	for first := 0; first < files; first += filesPerFolder {
		if first%perFolder == 0 {
			dir = c.Create(folderPath(first/perFolder), namespace.Dir)
		}
		c.Must(c.Namespace.Update(dir.Share(), func(tx *namespace.Tx) (err error) {
			for n := first; n < first+filesPerFolder && err == nil; n++ {
				err = recordLike(tx, model, dir, fileName(n))
			}
			return err
		}))
	}
	c.settle()
}

func recordLike(tx *namespace.Tx, model *namespace.Inode, dir namespace.ID, name string) error {
	ino, _, err := tx.Create(namespace.Cred{}, dir, name, namespace.NewFile{Type: namespace.Regular})
	if err != nil {
		return err
	}
	for _, c := range model.Copies {
		c.Object = tx.Reserve(c.Volume, 1)[0]
		ino.Copies = append(ino.Copies, c)
	}
	ino.Size, ino.Checksum, ino.Version, ino.Safe = model.Size, model.Checksum, model.Version, model.Safe
	ino.Writer, ino.Used, ino.Alarm = model.Writer, model.Used, model.Alarm
	ino.Modify(tx.Now) // as its write would, after the time of its creation
	return tx.Save(ino)
}

// changeAmong times changes one after another, each until its file is aligned: a new file is written
// and sealed in some folder, and then renamed into another.
func changeAmong(b *testing.B, files int) side {
	c := startCluster(b, changeObjectives, folder(b, "near", tiers.NVMe), folder(b, "far", tiers.NAS))
	c.Write("/ai/data/model", "near", "old bytes")
	c.align("/ai/data/model")
	c.populate(c.Inode("/ai/data/model"), files, filesPerFolder)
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
