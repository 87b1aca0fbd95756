package audit_test

import (
	"context"
	"io"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// interrupted lets a test act between the reading of a file's record and that of its object.
type interrupted struct {
	tiers.Writable
	reading, resume chan struct{}
}

func (v interrupted) Get(ctx context.Context, obj tiers.Object, offset, length int64) (io.ReadCloser, error) {
	v.reading <- struct{}{}
	<-v.resume
	return v.Writable.Get(ctx, obj, offset, length)
}

func TestScrubNeverMisjudgesAWrite(t *testing.T) {
	for name, write := range map[string]func(*rig.Rig){
		"sealed, same size": func(r *rig.Rig) { r.Rewrite("/ai/a", "gpu1", "new") },
		"sealed, longer":    func(r *rig.Rig) { r.Rewrite("/ai/a", "gpu1", "longer") },
		"still open": func(r *rig.Rig) {
			r.Change("/ai/a", func(_ *namespace.Tx, ino *namespace.Inode) { ino.Open(ino.Copies[0]) })
			r.Scribble(r.Copy("/ai/a", "gpu1"), "longer")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, disks := rig.New(t, nil), rig.NewDisks()
			r.Attach(disks, rig.Specs()...)
			r.Write("/ai/a", "gpu1", "old")

			gpu1 := interrupted{disks["gpu1"], make(chan struct{}), make(chan struct{})}
			volumes := tiers.NewSet(tiers.SetOptions{Log: rig.Quiet})
			defer volumes.Close()
			volumes.Add(r.Member("gpu1").ID, r.Member("gpu1").Spec, gpu1, true)
			volumes.Settle(t.Context())
			auditor, done := &audit.Auditor{Namespace: r.Namespace, Volumes: volumes, Log: rig.Quiet}, make(chan struct{})
			go func() {
				defer close(done)
				result, err := auditor.Scrub(t.Context(), "")
				if err != nil || len(result.Damaged) != 0 || result.Recorded != 0 {
					t.Errorf("scrub: %+v, %v", result, err)
				}
			}()
			<-gpu1.reading
			write(r)
			close(gpu1.resume)
			<-done
			if ino := r.Inode("/ai/a"); ino.Checksum != 0 || r.On("/ai/a") != "gpu1" {
				t.Errorf("the scrub changed the record: %+v", ino)
			}
		})
	}
}

// held is a volume that waits before it touches one object.
type held struct {
	tiers.Writable
	object uint64
	resume chan struct{}
}

func (v held) wait(obj tiers.Object) {
	if obj.ID == v.object {
		<-v.resume
	}
}

func (v held) Get(ctx context.Context, obj tiers.Object, offset, length int64) (io.ReadCloser, error) {
	v.wait(obj)
	return v.Writable.Get(ctx, obj, offset, length)
}

func (v held) Stat(ctx context.Context, obj tiers.Object) (tiers.Info, error) {
	v.wait(obj)
	return v.Writable.Stat(ctx, obj)
}

func TestProgressIsThatOfWhatIsUnderWay(t *testing.T) {
	r, disks := rig.New(t, nil), rig.NewDisks()
	r.Attach(disks, rig.Specs()...)
	r.Write("/ai/quick", "gpu1", "12345")
	r.Write("/ai/slow", "gpu1", "123")
	gpu1 := held{disks["gpu1"], r.Copy("/ai/slow", "gpu1").Object, make(chan struct{})}
	volumes := tiers.NewSet(tiers.SetOptions{Log: rig.Quiet})
	defer volumes.Close()
	volumes.Add(r.Member("gpu1").ID, r.Member("gpu1").Spec, gpu1, true)
	volumes.Settle(t.Context())
	a := &audit.Auditor{Namespace: r.Namespace, Volumes: volumes, Log: rig.Quiet}

	var runs errgroup.Group
	runs.Go(func() error { _, err := a.Check(t.Context()); return err })
	for _, path := range []string{"", "/ai/slow"} {
		runs.Go(func() error { _, err := a.Scrub(t.Context(), path); return err })
	}
	testenv.Eventually(t, "all but the slow file", func() bool {
		check := a.CheckProgress()
		return check.FilesDone >= 2 && check.Files == check.FilesDone+1 &&
			a.ScrubProgress() == report.Progress{Files: 3, Bytes: 11, FilesDone: 1, BytesDone: 5}
	})
	close(gpu1.resume)
	if err := runs.Wait(); err != nil || a.CheckProgress().Plus(a.ScrubProgress()) != (report.Progress{}) {
		t.Errorf("at the end: %+v, %+v, %v", a.CheckProgress(), a.ScrubProgress(), err)
	}
}
