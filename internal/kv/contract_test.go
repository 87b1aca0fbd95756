package kv_test

import (
	"path/filepath"
	"testing"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/kv/kvtest"
)

func TestBoltKeepsTheContract(t *testing.T) {
	kvtest.Run(t, func(t *testing.T) func() kv.Store {
		path := filepath.Join(t.TempDir(), "db")
		return func() kv.Store {
			b, err := kv.OpenBolt(path, kv.TinyLogs)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = b.Close() })
			return b
		}
	})
}
