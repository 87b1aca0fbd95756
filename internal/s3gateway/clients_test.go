package s3gateway_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

// program returns a function that runs a client in a new folder, with nothing of the user's settings.
func (f *fixture) program(dir, path string, env ...string) func(line string) (string, error) {
	return func(line string) (string, error) {
		cmd := exec.CommandContext(f.ctx, path, strings.Fields(line)...)
		cmd.Dir, cmd.Env = dir, append([]string{"HOME=" + dir, "LANG=C.UTF-8", "AWS_EC2_METADATA_DISABLED=true"}, env...)
		out, err := cmd.CombinedOutput()
		if err != nil {
			err = fmt.Errorf("%s: %w\n%s", line, err, out)
		}
		return string(out), err
	}
}

func (f *fixture) rclone(dir, path string) func(line string) (string, error) {
	return f.program(dir, path, "RCLONE_CONFIG_T_TYPE=s3", "RCLONE_CONFIG_T_PROVIDER=Other", "RCLONE_CONFIG_T_ENDPOINT="+f.endpoint,
		"RCLONE_CONFIG_T_ACCESS_KEY_ID=ann", "RCLONE_CONFIG_T_SECRET_ACCESS_KEY="+secret, "RCLONE_RETRIES=1", "RCLONE_LOW_LEVEL_RETRIES=1",
		"RCLONE_S3_UPLOAD_CUTOFF=5M", "RCLONE_S3_LIST_CHUNK=2")
}

const awsCLI = "/usr/bin/aws"

func (f *fixture) awsCLI(dir string) func(line string) (string, error) {
	return f.program(dir, awsCLI, "AWS_ACCESS_KEY_ID=ann", "AWS_SECRET_ACCESS_KEY="+secret, "AWS_DEFAULT_REGION=us-east-1", "AWS_MAX_ATTEMPTS=1", "AWS_PAGER=")
}

func (f *fixture) localTree() (dir string, files map[string]string) {
	dir, files = f.t.TempDir(), map[string]string{"empty": "", "a-1": "1", "a/b c+ü%.txt": "2", "a/b/deep": "3", "large": random(1, 9<<20)}
	for name, text := range files {
		path := filepath.Join(dir, "src", name)
		f.Must(os.MkdirAll(filepath.Dir(path), 0o700))
		f.Must(os.WriteFile(path, []byte(text), 0o600))
	}
	return dir, files
}

func TestRclone(t *testing.T) {
	path := testenv.Rclone(t)
	f := newFixture(t)
	dir, _ := f.localTree()
	try := f.rclone(dir, path)
	run := func(line, want string) {
		t.Helper()
		if out, err := try(line); err != nil || !strings.Contains(out, want) {
			t.Fatalf("%s: %v; want %q in:\n%s", line, err, want, out)
		}
	}
	run("sync src t:data/tree", "")
	if out, err := try("check src t:data/tree"); err != nil || !strings.Contains(out, "5 matching files") || strings.Contains(out, "could not be checked") {
		t.Fatalf("check: %v\n%s", err, out)
	}
	f.Must(os.RemoveAll(filepath.Join(dir, "src/a/b")))
	run("sync -v src t:data/tree", "Deleted")
	equal(t, "keys", f.list("tree/a/", "/"), "tree/a/b c+ü%.txt")

	f.Must(f.nfs().WriteFile("tree/a-1", []byte("9"), 0o644))
	run("sync t:data/tree src", "")
	got, err := os.ReadFile(filepath.Join(dir, "src/a-1"))
	equal(t, fmt.Sprint("what NFS wrote; ", err), string(got), "9")
	run("check --download --fast-list src t:data/tree", "4 matching files")
}

func TestAWSCLI(t *testing.T) {
	if _, err := os.Stat(awsCLI); err != nil {
		testenv.Skip(t, "Debian's awscli is not installed; `make test` installs it")
	}
	f := newFixture(t)
	dir, files := f.localTree()
	try := f.awsCLI(dir)
	run := func(line string) string {
		t.Helper()
		out, err := try("--endpoint-url " + f.endpoint + " s3 " + line)
		f.Must(err)
		return strings.TrimSpace(out)
	}
	run("sync src s3://data/tree")
	equal(t, "a presigned URL", f.send(f.plain("GET", run("presign s3://data/tree/a-1"), "")), "200 1")
	run("mv --recursive --page-size 2 s3://data/tree s3://data/moved")
	equal(t, "folders", f.list("", "/"), "[moved/]")
	run("sync s3://data/moved back")
	for name, text := range files {
		got, err := os.ReadFile(filepath.Join(dir, "back", name))
		equal(t, name+" is back", err == nil && string(got) == text, true)
	}
}
