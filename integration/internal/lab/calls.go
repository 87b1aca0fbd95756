package lab

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Ops counts RPCs by name, such as "OPEN". Those to an NFSv3 data server end in "3".
type Ops map[string]int

// Total returns the number of all of them.
func (o Ops) Total() (n int) {
	for _, count := range o {
		n += count
	}
	return n
}

func (o Ops) String() string {
	var parts []string
	for _, op := range slices.Sorted(maps.Keys(o)) {
		parts = append(parts, fmt.Sprintf("%s %d", op, o[op]))
	}
	return strings.Join(parts, ", ")
}

// Calls are the NFS RPCs of a guest while a program ran, and for a while after.
type Calls struct {
	// Own are those that the kernel began in one of the program's system calls. They count as waited
	// for even if the call returned first. The kernel's own flag is no guide: OPEN is "async" too.
	Own Ops
	// Background are those that other threads began, and the server's recalls.
	Background Ops
}

const startTrace = `cd /sys/kernel/tracing
echo 4096 >buffer_size_kb; : >trace
echo sunrpc:rpc_task_begin sunrpc:rpc_request nfs4:nfs4_cb_recall nfs4:nfs4_cb_layoutrecall_file nfs4:nfs4_cb_getattr >set_event
`

// Trace runs a program of one thread, then calls settle, and returns the guest's RPCs.
func (g *Guest) Trace(t testing.TB, settle func(), program ...string) Calls {
	t.Helper()
	pid := g.Run(t, startTrace+"(echo $BASHPID; exec "+Command(program...)+" >/dev/null)")
	settle()
	calls, err := parseCalls(g.Run(t, "cd /sys/kernel/tracing; : >set_event; cat trace"), pid)
	if err != nil {
		t.Fatalf("%s: %v", g.Name, err)
	}
	return calls
}

var (
	traceHeader = regexp.MustCompile(`entries-written: (\d+)/(\d+)`)
	traceEvent  = regexp.MustCompile(`-(\d+) +\[\d+\].*?: (rpc_task_begin|rpc_request|nfs4_cb_\w+): (\S+)(?: nfsv(\d) (\w+))?`)
)

func parseCalls(trace, pid string) (Calls, error) {
	if counts := traceHeader.FindStringSubmatch(trace); counts == nil || counts[1] != counts[2] {
		return Calls{}, fmt.Errorf("the trace is not whole:\n%.300s", trace)
	}
	calls, begunBy := Calls{Ops{}, Ops{}}, map[string]string{}
	for _, m := range traceEvent.FindAllStringSubmatch(trace, -1) {
		thread, event, task, op := m[1], m[2], m[3], m[5]+strings.TrimSuffix(m[4], "4")
		switch {
		case event == "rpc_task_begin":
			begunBy[task] = thread
		case event != "rpc_request":
			calls.Background[strings.ToUpper(strings.TrimPrefix(event, "nfs4_"))]++
		case op == "": // not NFS
		case begunBy[task] == pid:
			calls.Own[op]++
		default:
			calls.Background[op]++
		}
	}
	return calls, nil
}

const smallFiles = `my ($verb, $dir, $count) = @ARGV;
my $bytes = "x" x 4096;
for my $name (map "$dir/$_", 1 .. $count) {
	open(my $f, $verb eq "read" ? "<" : ">", $name) or die "$name: $!";
	if ($verb eq "read") {
		my $got;
		sysread($f, $got, 8192) && $got eq $bytes or die "$name has the wrong bytes";
	} else {
		syswrite($f, $bytes) == 4096 or die "$name: $!";
	}
	$verb ne "date" or utime(1e9, 1e9, $f) or die "$name: $!";
	close($f) or die "$name: $!";
}`

// SmallFiles returns a program for Trace that opens, uses and closes some files of 4 KiB in turn.
// The verb is "create", "read", or "date", which creates them with an mtime as tar does.
func SmallFiles(verb, dir string, count int) []string {
	return []string{"perl", "-e", smallFiles, verb, dir, fmt.Sprint(count)}
}
