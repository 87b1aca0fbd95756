package policies

import "testing"

// A file that waits in a line which has moved would never be read again.
func TestStoredLines(t *testing.T) {
	const epoch = 221845392000000
	for want, l := range map[int64]line{
		0: walking, 1: moving, 2: blocked, 3: cramped, 4: scheduled,
		116: queueLine(checks, rankOf(false, 0)), 1907: queueLine(3, rankOf(true, 1)),
	} {
		if got := l.time().UnixMilli() - epoch; got != want {
			t.Errorf("line %d is now stored as %d", want, got)
		}
	}
}
