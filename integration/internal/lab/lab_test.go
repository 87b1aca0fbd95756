package lab

import "testing"

func TestRunPattern(t *testing.T) {
	for _, c := range []struct{ name, users, want string }{
		{"TestA", "", "^TestA$"},
		{"TestA", "A|B", "^TestA$"},
		{"TestA", "A/step_1", "^TestA$/step_1"},
		{"TestA/6.1", "A/6/read", `^TestA$/^6\.1$/read`},
	} {
		if got := runPattern(c.name, c.users); got != c.want {
			t.Errorf("runPattern(%q, %q) = %q, want %q", c.name, c.users, got, c.want)
		}
	}
}

// Tests prove that no RPC was sent by a count of zero, so what cannot be parsed must never give one.
func TestIncompleteMountStatsAreAnError(t *testing.T) {
	const (
		device = "device mds:/ai mounted on /mnt with fstype nfs4 statvers=1.1\n"
		events = "\tevents:\t1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27\n"
		ops    = "\tper-op statistics\n\t READ: 5 5 0 0 0 0 0 0 0\n\t WRITE: 7 7 0 0 0 0 0 0 0\n"
		other  = "device mds:/ai mounted on /mnt2 with fstype nfs4 statvers=1.1\n" + events + ops
	)
	stats, err := ParseMountStats(device+events+ops, "/mnt")
	if err != nil || stats.PNFSReads != 26 || stats.PNFSWrites != 27 || stats.Ops["READ"] != 5 || stats.Ops["WRITE"] != 7 {
		t.Errorf("complete: %+v, %v", stats, err)
	}
	for name, text := range map[string]string{
		"not mounted": other,
		"no events":   device + ops + other,
		"no ops":      device + events + other,
	} {
		if stats, err := ParseMountStats(text, "/mnt"); err == nil {
			t.Errorf("%s: got %+v", name, stats)
		}
	}
}
