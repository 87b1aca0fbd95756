package hostlist_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/hostlist"
)

func TestCompress(t *testing.T) {
	for names, want := range map[string]string{
		"gpu02 gpu01 gpu03 gpu07 gpu01":       "gpu[01-03,07]",
		"gpu9 gpu10 gpu010 nas login1":        "gpu[9-10,010] login1 nas",
		"g1-nvme0 g2-nvme0 g1-nvme1 g2-nvme1": "g[1-2]-nvme0 g[1-2]-nvme1",
		"10.0.0.7 10.0.0.8 10.0.1.9":          "10.0.0.[7-8] 10.0.1.9",
		"n12345678901 n12345678902":           "n12345678901 n12345678902",
	} {
		lists := hostlist.Compress(strings.Fields(names))
		if got := strings.Join(lists, " "); got != want {
			t.Errorf("%s gives %s, want %s", names, got, want)
		}
		var back []string
		for _, list := range lists {
			some, _ := hostlist.Expand(list)
			back = append(back, some...)
		}
		slices.Sort(back)
		if !slices.Equal(back, slices.Compact(slices.Sorted(strings.FieldsSeq(names)))) {
			t.Errorf("%q expands to %q, not to %s", lists, back, names)
		}
	}
}
