// Package mountinfo reads the format of /proc/self/mountinfo (proc(5)).
package mountinfo

import (
	"regexp"
	"strconv"
	"strings"
)

// Mount is one line of the table.
type Mount struct {
	// Device is MAJOR:MINOR.
	Device string
	// Root is the folder of the file system that shows at Point.
	Root, Point  string
	Type, Source string
}

// Parse returns the mounts in the table's order, in which a later one covers an earlier in the same place.
func Parse(table string) (mounts []Mount) {
	for line := range strings.Lines(table) {
		before, after, _ := strings.Cut(line, " - ")
		if mount, source := strings.Split(before, " "), strings.Split(after, " "); len(mount) > 4 && len(source) > 1 {
			mounts = append(mounts, Mount{mount[2], Unescape(mount[3]), Unescape(mount[4]), source[0], Unescape(source[1])})
		}
	}
	return mounts
}

var escape = regexp.MustCompile(`\\[0-3][0-7][0-7]`)

// Unescape undoes the octal escapes in a path. The kernel's other tables have them too, and so have those of exportfs.
func Unescape(path string) string {
	return escape.ReplaceAllStringFunc(path, func(code string) string {
		b, _ := strconv.ParseUint(code[1:], 8, 8) // the pattern has checked it
		return string([]byte{byte(b)})
	})
}
