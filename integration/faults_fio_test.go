package integration

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

const (
	fioBlock  = 32 << 10
	smallFile = 4 * fioBlock
)

// fioJobs are what each host runs. Each job appends in a folder of its own, and reads back as it goes.
var fioJobs = map[string]string{
	"own": "--direct=1 --size=1g",    // one file on its own host
	"far": "--fdatasync=1 --size=1g", // one on the other host
	"small": fmt.Sprintf("--nrfiles=250 --filesize=%d", smallFile) + // and many, which keep movers busy
		" --openfiles=1 --file_service_type=sequential",
}

// standing are the objectives that all faults are met under.
var standing = []string{
	"{name: safe, path: /ai/*/fio, durability: 6}",
	"{name: on-gpu1, path: [/ai/*/fio/gpu2/far, /ai/*/on-gpu1], confine_to: gpu1}",
	"{name: on-gpu2, path: [/ai/*/fio/gpu1/far, /ai/*/on-gpu2], confine_to: gpu2}",
}

// load is fio on one host.
type load struct {
	host // at the folder that holds the jobs' folders
	job  *lab.Job
	logs string // how the paths of its logs start
}

// startLoad starts fio on both hosts, and returns once every job is writing.
func (c terrace) startLoad(t *testing.T, p pair) [2]load {
	t.Helper()
	p = p.in(t, "fio")
	var loads [2]load
	for i, h := range []host{p.a, p.b} {
		g := h.mount.Guest
		succeeds(t, h.mkdir(g.Name, 0o755))
		l := load{host: h.in(g.Name)}
		l.logs = c.Path(fmt.Sprintf("tmp/fio-%x-", l.seed(""))) // where a failure does not print them
		// The pattern is a job's seed and the block's offset, over and over.
		script := "cd /tmp; exec fio --max-jobs=4 --trigger-file=stop-fio --minimal --thread --clocksource=clock_gettime --disk_util=0" +
			fmt.Sprintf(" --rw=write --bs=%d --thinktime=400ms --fallocate=none --create_on_open=1", fioBlock) +
			" --verify=pattern --verify_backlog=4 --verify_fatal=1 --log_unix_epoch=1 --per_job_logs=0"
		for name, options := range fioJobs {
			succeeds(t, l.mkdir(name, 0o755))
			script += fmt.Sprintf(" --name=%s --directory=%s --verify_pattern=0x%08x%%o --write_lat_log=%s %s",
				name, lab.Quote(l.in(name).dir), l.seed(name), lab.Quote(l.logs+name), options)
		}
		l.job = g.Start(t, "fio-"+g.Name, script+" >/dev/null")
		t.Cleanup(func() { l.job.Kill(t) })
		loads[i] = l
	}
	awaitProgress(t, loads[:]...)
	for i, l := range loads {
		c.wantCopies(t, strings.TrimPrefix(l.dir, l.mount.Dir+"/")+"/far/far.0.0", loads[1-i].mount.Guest.Name)
	}
	return loads
}

func (l load) seed(job string) uint32 { return crc32.ChecksumIEEE([]byte(l.dir+job)) | 1<<31 }

// written returns how many bytes each job has written, give or take a small file.
func (l load) written(t *testing.T) map[string]int {
	t.Helper()
	written := map[string]int{}
	for job := range fioJobs {
		if names := l.in(job).list(t, nil); job == "small" {
			written[job] = max(len(names)-1, 0) * smallFile
		} else if len(names) > 0 {
			written[job] = int(l.in(job).stat(t, names[0]).Size)
		}
	}
	return written
}

// awaitProgress waits until every job has written more than it could have had in flight.
func awaitProgress(t *testing.T, loads ...load) {
	t.Helper()
	var before []map[string]int
	for _, l := range loads {
		before = append(before, l.written(t))
	}
	for i, l := range loads {
		for job := range fioJobs {
			testenv.Eventually(t, l.mount.Guest.Name+"'s job "+job+" to go on", func() bool {
				if l.job.Exited() {
					t.Fatalf("fio has ended:\n%s", l.job.Output(t))
				}
				return l.written(t)[job] >= before[i][job]+smallFile
			})
		}
	}
}

// stop ends fio, which must have met no error. By fio's own logs, it returns what each job wrote, and
// the longest that any was held up after a time on the guest's clock.
func (l load) stop(t *testing.T, since time.Time) (written map[string]int, stall time.Duration) {
	t.Helper()
	host{Process: l.In("/tmp")}.put(t, "stop-fio", nil)
	l.job.Wait(t)
	written = map[string]int{}
	for job := range fioJobs {
		last, reads := since, 0
		for line := range strings.Lines(string(must(os.ReadFile(l.logs + job + "_lat.log"))(t))) {
			var milliseconds, latency, writes int64
			must(fmt.Sscanf(line, "%d, %d, %d,", &milliseconds, &latency, &writes))(t)
			written[job], reads = written[job]+int(writes)*fioBlock, reads+1-int(writes)
			if done := time.UnixMilli(milliseconds); done.After(last) {
				stall, last = max(stall, done.Sub(last)), done
			}
		}
		if reads == 0 || last.Equal(since) {
			t.Errorf("job %s verified %d blocks, and did its last I/O no later than %v", job, reads, last)
		}
	}
	return written, stall
}

// verify has a host read all that the load left, from the servers. Each job wrote at least so much.
func (l load) verify(t *testing.T, reader host, written map[string]int) {
	t.Helper()
	for job := range fioJobs {
		dir, total := host{reader.In(l.in(job).dir), reader.mount, l.in(job).dir}, 0
		for _, name := range dir.list(t, nil) {
			var want []byte
			size := int(dir.stat(t, name).Size)
			for len(want) < size {
				unit := binary.LittleEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, l.seed(job)), uint64(len(want)))
				want = append(want, bytes.Repeat(unit, fioBlock/len(unit)+1)[:fioBlock]...)
			}
			dir.stores(t, name, want[:size])
			total += size
		}
		if total < written[job] {
			t.Errorf("%s holds %d bytes of the %d that were written", dir.dir, total, written[job])
		}
	}
}

// finish is called as a fault ends. Every job must go on, and the other host must then find all that
// it wrote. It returns the longest that a job was held up from now on.
func finish(t *testing.T, loads [2]load) (stall time.Duration) {
	t.Helper()
	since := [2]time.Time{must(loads[0].Now())(t), must(loads[1].Now())(t)}
	awaitProgress(t, loads[:]...)
	for i, l := range loads {
		written, longest := l.stop(t, since[i])
		l.verify(t, loads[1-i].host, written)
		stall = max(stall, longest)
	}
	t.Logf("I/O resumed within %v", stall.Round(10*time.Millisecond))
	return stall
}
