package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/terracefs/terrace/internal/manual"
	"github.com/terracefs/terrace/internal/shards"
	"github.com/terracefs/terrace/internal/testenv"
)

// All that shards.py takes from PyTorch is a base class. A spawned worker gets the dataset by pickle.
const readShards = `
import pickle, sys, types
sys.modules["torch.utils.data"] = types.SimpleNamespace(Dataset=object)
from shards import Shards
for sample in pickle.loads(pickle.dumps(Shards(sys.argv[1]))):
    print(sorted(sample.items()))
`

func TestPythonReadsShards(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		testenv.Skip(t, "needs python3")
	}
	in, out := t.TempDir(), filepath.Join(t.TempDir(), "out")
	err := os.CopyFS(in, fstest.MapFS{
		"cats/1.jpg": {Data: []byte("cat")}, "cats/1.seg.png": {Data: []byte("mask")}, "dogs/2.jpg": {Data: []byte("dog")},
	})
	if err != nil {
		t.Fatal(err)
	}
	if packed, err := shards.Pack(t.Context(), in, out, shards.Options{ShardSize: 1, Parallel: 1}); err != nil || packed.Shards != 2 {
		t.Fatalf("packed %+v: %v", packed, err)
	}
	python := exec.Command("python3", "-B", "-c", readShards, out)
	python.Dir = manual.Root + "/docs/examples"
	const want = `[('__key__', 'cats/1'), ('jpg', b'cat'), ('seg.png', b'mask')]
[('__key__', 'dogs/2'), ('jpg', b'dog')]
`
	if got, err := python.CombinedOutput(); err != nil || string(got) != want {
		t.Errorf("%v; got:\n%swant:\n%s", err, got, want)
	}
}
