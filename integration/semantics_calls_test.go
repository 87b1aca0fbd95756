package integration

import (
	"maps"
	"testing"

	"github.com/terracefs/terrace/integration/internal/lab"
)

// roundTrips counts the RPCs that a program waits for with small files on its own host.
func (s semantics) roundTrips(t *testing.T) {
	const files = 12
	g := s.Guest(1)
	g.Run(t, "mkdir /mnt/trips; echo connects to the data server >/mnt/trips/first")
	want := func(verb string, ops lab.Ops) {
		t.Helper()
		calls := g.Trace(t, func() { s.Wait(t, "/ai/trips") }, lab.SmallFiles(verb, "/mnt/trips", files)...)
		t.Logf("%s: %v; in the background, %v", verb, calls.Own, calls.Background)
		// The folders on the path are checked once, whatever the number of files.
		maps.DeleteFunc(calls.Own, func(op string, n int) bool { return n < files && (op == "ACCESS" || op == "GETATTR" || op == "LOOKUP") })
		if !maps.Equal(calls.Own, ops) {
			t.Errorf("to %s %d files, the program waited for %v; want %v", verb, files, calls.Own, ops)
		}
	}
	want("create", lab.Ops{"OPEN": files})
	g.DropCaches(t)
	want("read", lab.Ops{"OPEN": files})
	want("read", lab.Ops{})
}
