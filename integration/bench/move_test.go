package bench

import (
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

var largeMiB = flag.Int("mib", 1024, "the size of a large file, in MiB")

// largeFile returns bytes that have no holes and do not compress.
func largeFile() string {
	data := make([]byte, *largeMiB<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

// moveTo times a file from the rename that puts it under an objective until it is aligned.
func moveTo(b *testing.B, target tiers.Spec, data string) side {
	c := startCluster(b, "objectives: [{name: out, path: /ai/out, place_on: "+target.Name+"}]", folder(b, "near", tiers.NVMe), target)
	return side{
		name:    "Terrace",
		prepare: func() { c.Write("/ai/large", "near", data); c.settle() },
		run:     func() { c.Rename("/ai/large", "/ai/out/large"); c.align("/ai/out/large") },
		finish:  func() { c.Remove("/ai/out/large"); c.settle() },
	}
}

// plainFile returns a path, and a function that writes a new file there.
func plainFile(b *testing.B, data string) (string, func()) {
	path := filepath.Join(b.TempDir(), "large")
	return path, func() {
		file, err := os.Create(path)
		must(b, err)
		_, err = file.WriteString(data)
		must(b, err)
		must(b, file.Close())
	}
}

func BenchmarkMoveFolder(b *testing.B) {
	data := largeFile()
	source, write := plainFile(b, data)
	target := filepath.Join(b.TempDir(), "large")
	compare(b, row{
		work: moveTo(b, folder(b, "far", tiers.NAS), data), amount: float64(*largeMiB), unit: "MiB", target: 0.8,
		peer: side{
			name: "cp and sync", prepare: write,
			run: func() {
				execute(b, exec.Command("cp", "--reflink=never", source, target)) // a reflink makes no second copy
				execute(b, exec.Command("sync", target, filepath.Dir(target)))
			},
			finish: func() { must(b, os.Remove(source)); must(b, os.Remove(target)) },
		},
	})
}

// rclone returns a function that runs it with its defaults, and with a server as the remote "s3:".
func rclone(b *testing.B, s3 testenv.S3Server) func(args ...string) {
	program, err := exec.LookPath("rclone")
	if err != nil {
		b.Fatalf("%v; `make bench` installs it", err)
	}
	env := []string{
		"HOME=" + b.TempDir(), "RCLONE_CONFIG_S3_TYPE=s3", "RCLONE_CONFIG_S3_PROVIDER=Minio", "RCLONE_CONFIG_S3_ENDPOINT=" + s3.Endpoint,
		"RCLONE_CONFIG_S3_ACCESS_KEY_ID=" + s3.AccessKey, "RCLONE_CONFIG_S3_SECRET_ACCESS_KEY=" + s3.SecretKey,
	}
	return func(args ...string) {
		cmd := exec.Command(program, args...)
		cmd.Env = env
		execute(b, cmd)
	}
}

func BenchmarkMoveS3(b *testing.B) {
	s3, data := testenv.S3(b), largeFile()
	b.Setenv("AWS_ACCESS_KEY_ID", s3.AccessKey)
	b.Setenv("AWS_SECRET_ACCESS_KEY", s3.SecretKey)
	b.Setenv("AWS_SESSION_TOKEN", "")
	source, write := plainFile(b, data)
	run := rclone(b, s3)
	run("mkdir", "s3:peer")
	compare(b, row{
		work:   moveTo(b, tiers.Spec{Name: "far", URL: "s3://terrace", Endpoint: s3.Endpoint, Tier: tiers.S3}, data),
		amount: float64(*largeMiB), unit: "MiB", target: 1,
		peer: side{
			name: "rclone", prepare: write,
			run:    func() { run("copy", source, "s3:peer") },
			finish: func() { run("deletefile", "s3:peer/large"); must(b, os.Remove(source)) },
		},
	})
}
