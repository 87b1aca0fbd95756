// Package version says which build of Terrace this is.
package version

import "runtime/debug"

// stamp is set by the linker, in scripts/package.
var stamp string

// String returns the package's version, or else the module's, as the Go tools recorded it.
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
