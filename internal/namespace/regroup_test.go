package namespace

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/kv"
)

func TestEveryTableMovesWithItsShare(t *testing.T) {
	source, err := os.ReadFile("keys.go")
	if err != nil {
		t.Fatal(err)
	}
	var want []kv.Table
	for table := range bytes.Count(source, []byte(" kv.Table = ")) {
		want = append(want, kv.Table(table))
	}
	got := slices.Concat([]kv.Table{tCluster}, keyedByShare, keyedByID)
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("shareRows knows the tables %v, and there are %v", got, want)
	}
}
