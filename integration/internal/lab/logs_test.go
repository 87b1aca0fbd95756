package lab

import "testing"

func TestOnlyImpossibleFlagsBlameTheEmulator(t *testing.T) {
	for console, want := range map[string]bool{
		"guest ready": false,
		"RSP: 0018:ff659df840003ea0 EFLAGS: 00010046\r\nKernel panic - not syncing": false,
		"RSP: 002b:00007ffd0c3a1e58 EFLAGS: 003f7fd7 ORIG_RAX: 0000000000000001":    false,
		"EFLAGS: 00000246\r\nRSP: 0018:ff659df840003ea0 EFLAGS: ed98d483\r\n":       true,
	} {
		l := &Lab{Dir: t.TempDir()}
		l.WriteFile(t, "gpu1.console", "guest ready")
		l.WriteFile(t, "gpu2.console", console)
		if got := emulatorFailed(t, l.Dir); got != want {
			t.Errorf("%q: got %v, want %v", console, got, want)
		}
	}
}
