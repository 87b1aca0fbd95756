package nfs

import (
	"crypto/aes"
	"encoding/hex"
	"testing"
)

// Clients keep their handles across an upgrade.
func TestHandlesKeepTheirMeaning(t *testing.T) {
	key, err := aes.NewCipher([]byte("a key for a test"))
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{handles: key}
	for want, h := range map[string][]byte{
		"5452000149a235ef381cf8eac670a666051151de": s.handle(1<<52 | 7),
		"5452000177d8a1d0397b761e709dd744ea577001": s.handleWith(statusBit|1<<52|7, statusFile{word: 3, alias: 9}),
	} {
		if got := hex.EncodeToString(h); got != want {
			t.Errorf("the handle %s has become %s", want, got)
		}
	}
	if [5]string(statusTexts[:]) != [5]string{1: "writing\n", "complete\n", "safe\n", "lost\n"} {
		t.Errorf("the words that handles number are now %q", statusTexts)
	}
}
