package testenv

import (
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
)

// Seed returns TERRACE_SEED, or else a new seed, and logs how to replay it.
func Seed(t testing.TB) uint64 {
	t.Helper()
	seed := rand.Uint64()
	if text := os.Getenv("TERRACE_SEED"); text != "" {
		var err error
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("TERRACE_SEED: %v", err)
		}
	}
	t.Logf("replay with TERRACE_SEED=%d", seed)
	return seed
}
