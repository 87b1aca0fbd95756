package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

var s3Files = flag.Int("s3files", 20_000, "how many small files go to S3")

// eachSmallFile gives fn the same names and bytes each time, from many goroutines.
func eachSmallFile(b *testing.B, fn func(name string, data []byte) error) {
	rng := rand.NewChaCha8([32]byte{})
	var group errgroup.Group
	group.SetLimit(64)
	for i := range *s3Files {
		data := make([]byte, 4096)
		_, _ = rng.Read(data)
		group.Go(func() error { return fn(fmt.Sprintf("%07d", i), data) })
	}
	must(b, group.Wait())
}

// usage returns the share's counts on a volume, or with zero its totals.
func (c *cluster) usage(volume uint32) (u namespace.Usage) {
	must(c.b, c.Namespace.View(1, func(v *namespace.View) error {
		u = v.Usage(namespace.VolumeID(volume))
		return nil
	}))
	return u
}

// packsTo times a folder from the rename that puts it under an objective until nothing is due.
func packsTo(b *testing.B, target tiers.Spec) side {
	c := startCluster(b, "objectives: [{name: out, path: /ai/out, place_on: [near, far]}]", folder(b, "near", tiers.NVMe), target)
	c.Create("/ai/in", namespace.Dir)
	eachSmallFile(b, func(name string, data []byte) error {
		c.Write("/ai/in/"+name, "near", string(data))
		return nil
	})
	far := c.Member("far").ID
	return side{
		name: "Terrace", prepare: c.settle,
		run: func() {
			c.Rename("/ai/in", "/ai/out/small")
			for start := time.Now(); c.usage(0).Due > 0 && time.Since(start) < 10*time.Minute; {
				time.Sleep(2 * time.Millisecond)
			}
		},
		finish: func() {
			result, err := c.mds.Check(b.Context())
			if copies := c.usage(far).Files; err != nil || !result.Sound || copies != int64(*s3Files) {
				b.Fatalf("%d copies are in S3: %q, %v", copies, result.Faults, err)
			}
			c.Rename("/ai/out/small", "/ai/in")
			c.forgetCopies(far)
		},
	}
}

// forgetCopies leaves the files on a volume as if they had never been copied there.
func (c *cluster) forgetCopies(volume uint32) {
	c.settle()
	must(c.b, c.Namespace.Update(1, func(tx *namespace.Tx) error {
		for _, id := range tx.FilesOn(namespace.VolumeID(volume), 0, *s3Files) {
			ino, err := tx.Inode(id)
			if err == nil {
				ino.Copies, ino.Checksum, ino.Safe = ino.Copies[:1], 0, false
				err = tx.Save(ino)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}))
}

func BenchmarkPackS3(b *testing.B) {
	s3, source := testenv.S3(b), b.TempDir()
	b.Setenv("AWS_ACCESS_KEY_ID", s3.AccessKey)
	b.Setenv("AWS_SECRET_ACCESS_KEY", s3.SecretKey)
	b.Setenv("AWS_SESSION_TOKEN", "")
	eachSmallFile(b, func(name string, data []byte) error { return os.WriteFile(filepath.Join(source, name), data, 0o600) })
	run, round := rclone(b, s3), 0
	run("mkdir", "s3:peer")
	compare(b, row{
		work:   packsTo(b, tiers.Spec{Name: "far", URL: "s3://terrace", Endpoint: s3.Endpoint, Tier: tiers.S3}),
		amount: float64(*s3Files), unit: "files", target: 10,
		peer: side{
			// It is given more transfers than its default of 4, and spared a request for each file.
			name: "rclone", prepare: func() { round++ },
			run: func() { run("copy", "--transfers=32", "--s3-no-check-bucket", source, fmt.Sprint("s3:peer/", round)) },
		},
	})
}
