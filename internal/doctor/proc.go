package doctor

import (
	"slices"
	"strconv"
	"strings"

	"github.com/terracefs/terrace/internal/exam"
	"github.com/terracefs/terrace/internal/mountinfo"
)

// mount is one of Terrace's in /proc/self/mountstats.
type mount struct {
	dir       string
	options   options
	flexFiles bool
	// pnfsWrites counts the writes that were made by layout, and writeCalls all that took an RPC.
	pnfsWrites, writeCalls int64
}

// options is a list such as rw,vers=4.2.
type options []string

func (o options) has(flag string) bool { return slices.Contains(o, flag) }

// number is zero if the option is absent.
func (o options) number(key string) int64 {
	for _, option := range o {
		if value, found := strings.CutPrefix(option, key+"="); found {
			return integer(value)
		}
	}
	return 0
}

func integer(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// parseMountStats returns Terrace's mounts, leaving out any that a later one covers. See nfs_show_stats in Linux.
func parseMountStats(text string) (mounts []mount) {
	const pnfsWriteEvent = 27 // NFSIOS_PNFS_WRITE, counting from 1
	for section := range strings.SplitSeq("\n"+text, "\ndevice ") {
		head := strings.Fields(section[:strings.IndexByte(section+"\n", '\n')]) // SOURCE mounted on DIR with fstype ...
		if len(head) < 4 {
			continue
		}
		m := mount{dir: mountinfo.Unescape(head[3])}
		mounts = slices.DeleteFunc(mounts, func(under mount) bool { return under.dir == m.dir })
		if !strings.Contains(section, "\n\timpl_id:\tname='"+exam.Implementation+"',") {
			continue
		}
		for line := range strings.Lines(section) {
			switch words := strings.Fields(line); {
			case len(words) < 2:
			case words[0] == "opts:":
				m.options = strings.Split(words[1], ",")
			case words[0] == "nfsv4:":
				m.flexFiles = strings.Contains(line, "pnfs=LAYOUT_FLEX_FILES")
			case words[0] == "events:" && len(words) > pnfsWriteEvent:
				m.pnfsWrites = integer(words[pnfsWriteEvent])
			case words[0] == "WRITE:":
				m.writeCalls = integer(words[1])
			}
		}
		mounts = append(mounts, m)
	}
	return mounts
}

// parseServedWrites returns the bytes that clients have written, from /proc/net/rpc/nfsd.
func parseServedWrites(text string) int64 {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) == 3 && words[0] == "io" {
			return integer(words[2])
		}
	}
	return 0
}

// parseExports returns the options of each folder in /var/lib/nfs/etab, once for each kind of client.
// That file has the exports in force, with every default spelled out.
func parseExports(text string) map[string][]options {
	exports := map[string][]options{}
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) == 2 {
			_, list, _ := strings.Cut(strings.TrimSuffix(words[1], ")"), "(")
			dir := mountinfo.Unescape(words[0])
			exports[dir] = append(exports[dir], strings.Split(list, ","))
		}
	}
	return exports
}
