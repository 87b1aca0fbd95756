package bench

import (
	"flag"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const minRounds = 3

var rounds = flag.Int("rounds", 5, "how many times each side of a row is timed")

// side is one way to do a row's work. Only run is timed, and it returns once the work is durable.
type side struct {
	name string
	// prepare and finish come before and after each run, and may be nil. Finish checks and tidies.
	prepare, run, finish func()
}

// row is a comparison. Both sides do the same amount of work.
type row struct {
	work, peer side
	amount     float64
	unit       string
	// target is the least that the work's speed should be, as a multiple of the peer's.
	target float64
}

// cost is what one run took. Its CPU time is that of this process and of the programs that it started.
type cost struct{ wall, cpu time.Duration }

func cpuTime() time.Duration {
	total := serversCPUTime()
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // its arguments are valid
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

func (s side) measure() cost {
	if s.prepare != nil {
		s.prepare()
	}
	// Neither side pays for what the other left in the page cache or on the heap.
	syscall.Sync()
	runtime.GC()
	cpu, start := cpuTime(), time.Now()
	s.run()
	took := cost{time.Since(start), cpuTime() - cpu}
	if s.finish != nil {
		s.finish()
	}
	return took
}

// compare runs the sides by turns, after one round to warm up, and prints the figures. A missed
// target is reported and fails nothing, since a busy machine can cause it.
func compare(b *testing.B, r row) {
	b.Helper()
	if *rounds < minRounds {
		b.Fatalf("a median needs at least %d rounds, not %d", minRounds, *rounds)
	}
	sides := [2]side{r.work, r.peer}
	var costs [2][]cost
	for round := range 1 + *rounds {
		for turn := range sides {
			i := (round + turn) % len(sides) // each goes first as often as the other
			if took := sides[i].measure(); round > 0 {
				costs[i] = append(costs[i], took)
			}
		}
	}
	ratio, verdict := medianRatio(costs[0], costs[1]), "met"
	if ratio < r.target {
		verdict = "MISSED"
	}
	fmt.Printf("\n%s: %.2f x the speed of %s (target %.2f: %s)\n", strings.TrimPrefix(b.Name(), "Benchmark"), ratio, r.peer.name, r.target, verdict)
	for i, s := range sides {
		r.print(s.name, costs[i])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratio, "x-peer")
}

func (r row) print(name string, costs []cost) {
	var speeds, cpus string
	for _, c := range costs {
		speeds += fmt.Sprintf(" %7.0f", r.amount/c.wall.Seconds())
		cpus += fmt.Sprintf(" %5.2f", c.cpu.Seconds())
	}
	fmt.Printf("  %-18s %s/s:%s    CPU s:%s\n", name, r.unit, speeds, cpus)
}

// medianRatio compares within each round, so that a slow spell of the machine counts against both.
func medianRatio(work, peer []cost) float64 {
	ratios := make([]float64, len(work))
	for i := range ratios {
		ratios[i] = peer[i].wall.Seconds() / work[i].wall.Seconds()
	}
	slices.Sort(ratios)
	return (ratios[(len(ratios)-1)/2] + ratios[len(ratios)/2]) / 2
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// execute runs a program to its end.
func execute(b *testing.B, cmd *exec.Cmd) {
	b.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}
