package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const withoutS3 = "data: d\nshares: [{name: ai}]\nvolumes: [{name: v, url: v, tier: nas}]\n"

func TestS3Mistakes(t *testing.T) {
	const key = "{id: a, secret_file: s, uid: 1, gid: 1}"
	for text, want := range map[string]string{
		"{listen: 0.0.0.0}":                                   "keys",
		"{keys: [{id: a, secret_file: s, gid: 1}]}":           "uid",
		"{keys: [" + key + ", " + key + "]}":                  "earlier key",
		"{keys: [{id: a/b, secret_file: s, uid: 1, gid: 1}]}": "not a valid access key",
		"{keys: [{id: a, secret_file: s, uid: -1, gid: 1}]}":  "not a numeric id",
		"{keys: [{id: a, secret: SECRET, uid: 1, gid: 1}]}":   "secret_file",
	} {
		_, err := parse("t.yaml", "/", []byte(withoutS3+"s3: "+text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q and no secret", text, err, want)
		}
	}
}

func TestS3SecretHoweverItWasSaved(t *testing.T) {
	k := S3Key{ID: "a", SecretFile: filepath.Join(t.TempDir(), "s")}
	for _, text := range []string{"12345678\n", "\ufeff12345678\r\n", "\xff\xfe" + strings.Join(strings.Split("12345678\r\n", ""), "\x00") + "\x00"} {
		if err := os.WriteFile(k.SecretFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := k.Secret(); got != "12345678" {
			t.Errorf("%q: got %q and %v", text, got, err)
		}
	}
}

func TestABadS3SecretIsNotQuoted(t *testing.T) {
	k := S3Key{ID: "a", SecretFile: filepath.Join(t.TempDir(), "s")}
	for _, text := range []string{"", "SECRET", "SECRET of\ntwo lines"} {
		if err := os.WriteFile(k.SecretFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := k.Secret(); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: got %v, want an error without the secret", text, err)
		}
	}
}
