package testenv

import "testing"

// Rclone returns the path of rclone, from PATH or from where `make test` installs it.
func Rclone(t testing.TB) string {
	t.Helper()
	path, ok := findProgram("rclone")
	if !ok {
		Skip(t, "rclone is not installed; `make test` installs it")
	}
	return path
}
