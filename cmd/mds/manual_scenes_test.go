package main

import (
	"os"
	"strings"

	"github.com/terracefs/terrace/internal/manual"
	"github.com/terracefs/terrace/internal/namespace"
)

// scenes make what the manual takes for granted. Each is played before a command that starts with its key.
var scenes = map[string]func(*model){
	"mds init":            func(m *model) { m.Must(os.Remove(m.path("terrace.yaml"))) },
	"mds wait /ai/step-":  func(m *model) { m.protect("/ai/step-100/model.pt") },
	"mds where /ai/a.bin": func(m *model) { m.protect("/ai/a.bin") },
	"mds ls": func(m *model) {
		m.protect("/ai/runs/7/log")
		for _, name := range []string{"/ai/runs", "/ai/runs/7", "/ai/runs/7/log"} {
			m.Change(name, func(_ *namespace.Tx, ino *namespace.Inode) { ino.UID = uint32(os.Geteuid()) })
		}
	},
	"mds volume drain": func(m *model) { m.Write("/ai/old", "filer", "old") },
	"mds volume pause": func(m *model) { m.Write("/ai/new", "gpu07", "new") },
	"mds stage":        func(m *model) { m.Write("/ai/datasets/coco/1.jpg", "filer", "cat") },
	"mds adopt nfs://": func(m *model) { m.put("nas1/report.txt", "report") },
	"mds cp":           func(m *model) { m.put("dataset/1.jpg", "cat") },
	"mds adopt s3://corpus/v2": func(m *model) {
		m.Must(m.buckets.CreateBucket("corpus"))
		_, err := m.buckets.PutObject("corpus", "v2/a.txt", nil, strings.NewReader("a"), 1, nil)
		m.Must(err)
	},
	"mds plan cold.yaml": func(m *model) {
		m.Write("/ai/a", "gpu01", "alpha")
		m.Write("/ai/b", "gpu01", "beta")
		m.put("cold.yaml", "objectives: {name: cold, exclude_from: nvme}")
	},
	"mds pack images": func(m *model) {
		m.put("images/1.jpg", strings.Repeat("x", 16<<20)) // so that there is a second shard
		m.put("images/2.jpg", "cat")
		m.Must(os.MkdirAll(m.path("mnt/ai/datasets"), 0o755))
	},
	"mds export /ai/runs": func(m *model) {
		m.protect("/ai/runs/7/log", "/ai/runs/8/log")
		m.Must(os.MkdirAll(m.path("srv"), 0o755))
	},
	"mds export /ai /srv/ai --from-backup": func(m *model) {
		m.Must(os.RemoveAll(m.path("srv/ai")))
		m.Must(os.RemoveAll(m.path("saved.gz")))
		m.protect("/ai/runs/7/log")
		m.mds("backup")
		m.mds("backup", "saved.gz")
	},
	"mds export /ai/images/1.jpg": func(m *model) {
		m.protect("/ai/images/1.jpg")
		m.mds("backup")
	},
	"mds history": func(m *model) {
		m.put("new.yaml", "objectives: [{name: safe, durability: 6}, {name: cold, when: idle > 30d, exclude_from: nvme}]")
		m.mds("apply", "new.yaml")
		m.mds("volume", "drain", "gpu07")
		m.Must(m.server.Hangup())
	},
	"mds volume lost gpu07": func(m *model) {
		m.protect("/ai/runs/7/state.pt")
		m.destroy("gpu07", func() {
			m.Write("/ai/runs/7/state.pt", "gpu07", "newer")
			m.Write("/ai/runs/7/log.txt", "gpu07", "log")
		})
	},
	"mds volume lost gpu02": loseCheckpoint,
}

// loseCheckpoint has a trainer delete a checkpoint, and then lose a shard of the next before that is safe.
func loseCheckpoint(m *model) {
	files := []string{"__0_0.distcp", "__1_0.distcp", "__2_0.distcp", "__3_0.distcp", ".metadata"}
	example, err := os.ReadFile(manual.Root + "/docs/examples/checkpoints.yaml")
	m.Must(err)
	m.apply(string(example))
	for _, file := range files {
		m.Write("/ai/runs/7/step-1100/"+file, "gpu01", "older")
	}
	m.await("/ai/runs/7/step-1100")
	m.destroy("gpu02", func() {
		for _, file := range files {
			volume := "gpu01"
			if file == "__2_0.distcp" {
				volume = "gpu02"
			}
			m.Write("/ai/runs/7/step-1200/"+file, volume, "newer")
		}
		for _, file := range files {
			m.Remove("/ai/runs/7/step-1100/" + file)
		}
		m.Remove("/ai/runs/7/step-1100")
	})
}

func (m *model) apply(objectives string) {
	_, err := m.server.Apply("objectives.yaml", []byte(objectives))
	m.Must(err)
}

func (m *model) await(path string) { m.mds("wait", path, "--safe") }

// protect writes files on gpu01, and has them copied to the archive.
func (m *model) protect(paths ...string) {
	m.apply("objectives: {name: archived, place_on: archive}")
	for _, path := range paths {
		m.Write(path, "gpu01", "contents")
	}
	m.await("/ai")
}

// destroy empties a volume's disk, after some last writes that no mover has copied.
func (m *model) destroy(volume string, write func()) {
	m.stop()
	m.start(false)
	write()
	m.stop()
	m.Must(os.RemoveAll(m.path(volume)))
	m.Must(os.Mkdir(m.path(volume), 0o755))
	m.start(false)
}
