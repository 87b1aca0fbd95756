package doctor

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// What a host is set up with. `mds init` prints these, and the checks ask for them.
const (
	ExportOptions = "rw,sync,no_root_squash,no_subtree_check"
	MountOptions  = "vers=4.2," + nconnect
	// ReadAheadKB suits a model that is loaded by mmap: each page fault reads this much around it.
	ReadAheadKB = 16384
)

const (
	nconnect         = "nconnect=4"
	leastReadAheadKB = 4096
	mostSkew         = 10 * time.Second
)

// ReadAheadCommands returns the commands that set a mount's read-ahead now, and at each later mount.
// Dir is a word of the shell.
func ReadAheadCommands(dir string) (now, later string) {
	return fmt.Sprintf("echo %d >/sys/class/bdi/$(mountpoint -d %s)/read_ahead_kb", ReadAheadKB, dir),
		fmt.Sprintf("nfsconf --set nfsrahead nfs4 %d", ReadAheadKB)
}

func reexport(from, to string) string {
	return fmt.Sprintf("In /etc/exports on that host, write %s in place of %s, and run: exportfs -ra", to, from)
}

// remount says all, because mounts of one server share the connections that the first has made.
const remount = "Unmount all of that host's Terrace mounts, and mount them again."

func remountWith(change string) string {
	return change + " the mount's options, in /etc/fstab too. " + remount
}

// The faults that both the mds and a host can find.
var (
	readOnly = problem(checkExports, "The export is read-only.", reexport("ro", "rw"))
	insecure = problem(checkExports, "The export is insecure: any user of a client can act as root on it, and read or change every file.",
		reexport("insecure", "secure"))
	subtree = problem(checkExports, "The export refuses clients with a layout, as subtree_check does, so their I/O is slow or hangs.",
		reexport("subtree_check", "no_subtree_check"))
	squashed = problem(checkSquash, "The export does not treat the mds as root, so it cannot make files there or fence a client.",
		reexport("root_squash or all_squash", "no_root_squash"))
	notSquashed = ok(checkSquash, "The export treats the mds as root.")

	noResvPort = problem(checkPorts, "The mount uses unprivileged ports, so its I/O to secure exports hangs.", remountWith("Take noresvport out of"))
	resvPort   = ok(checkPorts, "The mount uses privileged ports.")

	oneConnection   = warning(checkNconnect, "The mount has one connection to each server, which limits its speed.", remountWith("Add "+nconnect+" to"))
	manyConnections = ok(checkNconnect, "The mount has several connections to each server.")

	skewed = problem(checkClock, fmt.Sprintf("The clock differs from that of the mds by more than %v, so files get wrong times and ages.", mostSkew),
		"Run NTP there and on the machine of the mds: timedatectl set-ntp true")
	inTime = ok(checkClock, fmt.Sprintf("The clock is within %v of that of the mds.", mostSkew))
)

func (n *notes) judgeClock(where string, ahead time.Duration) {
	switch {
	case ahead > mostSkew:
		n.addSeen(skewed, where, fmt.Errorf("%v ahead", ahead.Round(time.Second)))
	case ahead < -mostSkew:
		n.addSeen(skewed, where, fmt.Errorf("%v behind", -ahead.Round(time.Second)))
	default:
		n.add(inTime, where)
	}
}

// Quote makes text one word of a shell command.
func Quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		// Escaping such a command again, for the terminal, would undo its quotes.
		word := "$'"
		for _, b := range []byte(text) {
			if plainWord.Match([]byte{b}) {
				word += string(b)
			} else {
				word += fmt.Sprintf(`\x%02x`, b)
			}
		}
		return word + "'"
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

var plainWord = regexp.MustCompile(`^[\w/.:,=@+-]+$`)
