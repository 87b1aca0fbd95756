package testenv

import "testing"

// GaneshaWith is Ganesha with options of its own for every client, such as "Squash = Root;".
func GaneshaWith(t testing.TB, options string) string {
	t.Helper()
	return ganesha3(t, loopback, "RW", "CLIENT { Clients = *; "+options+" }")
}
