package hostlist

import (
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	for pattern, want := range map[string]string{
		"gpu":              "gpu",
		"gpu[08-10, 12]":   "gpu08 gpu09 gpu10 gpu12",
		"n[9-10].x":        "n9.x n10.x",
		"r[1-2]n[0-1]":     "r1n0 r1n1 r2n0 r2n1",
		"[fd00::1]:2049":   "[fd00::1]:2049",
		"gpu[8-1]":         `"gpu[8-1]": the range runs backwards; write 1-8`,
		"gpu[1-8":          `"gpu[1-8": the brackets do not pair up; write a list such as gpu[01-08,12]`,
		"gpu[a-c]":         `"gpu[a-c]": "a-c" is not a number or a range; write a list such as gpu[01-08,12]`,
		"g[0-4000000000]":  `"g[0-4000000000]": expands to more than 16384 names`,
		"g[1-999]-[1-999]": `"g[1-999]-[1-999]": expands to more than 16384 names`,
	} {
		names, err := Expand(pattern)
		got := strings.Join(names, " ")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", pattern, got, want)
		}
	}
}
