package keyname_test

import (
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/keyname"
)

func TestNames(t *testing.T) {
	for part, want := range map[string]string{
		"a.txt": "a.txt", "day=1%2F2": "day=1%2F2", "": "%", ".": ".%", "..": "..%", "a\x00": "a%00%", "100%": "100%25%", "a%file": "a%25file%",
	} {
		if got := keyname.Name(part); got != want {
			t.Errorf("%q is named %q, want %q", part, got, want)
		}
	}
}

// Being reversible, the mapping also gives no two parts one name.
func FuzzReversible(f *testing.F) {
	for _, part := range []string{"", ".", "..", "%", "%file", "%25", "%00%", "\x00", "a%25file%", "\xff%"} {
		f.Add(part)
	}
	f.Fuzz(func(t *testing.T, part string) {
		name, beside := keyname.Name(part), keyname.Beside(part)
		for _, n := range []string{name, beside} {
			if keyname.Part(n) != part || n == "" || n == "." || n == ".." || strings.ContainsRune(n, 0) || name == beside {
				t.Errorf("%q is named %q, which stands for %q", part, n, keyname.Part(n))
			}
		}
	})
}
