package main

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestVerifyAcceptsOnlyWhatWasWritten(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	for _, step := range []struct{ command, wantError string }{
		{"write FILE 1:3000001", ""},
		{"verify FILE 1:3000001", ""},
		{"verify FILE 1:13 1:2999988", ""},
		{"verify FILE 2:3000001", "differs at offset"},
		{"verify FILE 1:3000000", "goes on past offset 3000000"},
		{"verify FILE 1:1048576", "goes on past offset 1048576"},
		{"verify FILE 1:3000002", "ends early, at offset 3000001"},
		{"write -offset 2000003 FILE 2:10", ""},
		{"verify FILE 1:3000001", "differs at offset 200000"},
		{"write -append FILE 3:5", ""},
		{"verify -until FILE FILE 1:2000003 2:10 1:999988 3:5", ""},
		{"write -truncate FILE 4:7", ""},
		{"verify FILE 4:7", ""},
		{"verify FILE 4", "not SEED:LENGTH"},
	} {
		args := strings.Fields(step.command)
		for i := range args {
			if args[i] == "FILE" {
				args[i] = file
			}
		}
		err := run(args)
		if (err == nil) != (step.wantError == "") || err != nil && !strings.Contains(err.Error(), step.wantError) {
			t.Fatalf("%s: got %v, want %q", step.command, err, step.wantError)
		}
	}
}
