package demo

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// What is told is what happened: with the last copy of a shard spoiled, the story ends there.
func TestSpoiledShardIsNotToldAsWhole(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	var story strings.Builder
	d := New(&story)
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	for _, scene := range []func(context.Context) error{d.begin, d.protectedCheckpoint, d.loseHost} {
		if err := scene(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	objects, _ := filepath.Glob(filepath.Join(d.dir, "disks/filer/objects/*/*"))
	for _, object := range objects {
		if info, err := os.Stat(object); err == nil && info.Size() == shardSize {
			if err := os.WriteFile(object, make([]byte, shardSize), 0); err != nil {
				t.Fatal(err)
			}
		}
	}
	err := d.resume(t.Context())
	if err == nil || !strings.Contains(err.Error(), shardName(victim)) || strings.Contains(story.String(), "came back") {
		t.Fatalf("got %v, after this story:\n%s", err, story.String())
	}
}

func TestTrainingKeepsTheLastFew(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	d := New(new(strings.Builder))
	t.Cleanup(func() { _ = d.Close() })
	if err := d.start(t.Context()); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		if err := d.advance(2); err != nil {
			t.Fatal(err)
		}
	}
	left, err := d.hosts[0].files.ReadDir(run)
	if err != nil || len(left) != 2 || left[0].Name() != "step-200" {
		t.Fatalf("got %v and %v, want the last two checkpoints", left, err)
	}
}
