package tiers_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tiers/internal/volumetest"
)

const markerName = "terrace-volume.json"

// wantRefused checks that a volume answers nothing, and above all never "no such object".
func wantRefused(t *testing.T, v tiers.Volume) {
	t.Helper()
	_, probeErr := v.Probe(t.Context())
	_, statErr := v.Stat(t.Context(), tiers.Object{ID: 1})
	var listErr error
	for _, listErr = range v.List(t.Context()) {
		break
	}
	putErr := v.Put(t.Context(), 2, strings.NewReader("x"), 1)
	for _, err := range []error{probeErr, statErr, listErr, putErr, v.Remove(t.Context(), 1)} {
		wantError(t, err, tiers.ErrWrongVolume)
		if !strings.Contains(err.Error(), "vol1") {
			t.Errorf("%q does not name the volume", err)
		}
	}
}

func wantClaimRefused(t *testing.T, v tiers.Volume) {
	t.Helper()
	_, err := v.Claim(t.Context())
	wantError(t, err, tiers.ErrWrongVolume)
	wantRefused(t, v)
}

func wantEntries(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != want {
		t.Fatalf("the folder holds %v (%v), want %d entries", entries, err, want)
	}
}

func TestMarkers(t *testing.T) {
	for name, urlOf := range map[string]func(*testing.T, string) string{
		"folder": func(_ *testing.T, dir string) string { return dir },
		"export": func(t *testing.T, dir string) string { return exportURL(volumetest.GoNFS(t, dir)) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "mnt")
			must(t, os.Mkdir(dir, 0o700))
			url := urlOf(t, dir)
			v := open(t, url)
			wantRefused(t, v)
			wantEntries(t, dir, 0)
			claim(t, v)
			wantEntries(t, dir, 1)
			must(t, v.Put(t.Context(), 1, bytes.NewReader(someBytes(9)), 9))

			t.Log("another cluster, and another volume of this one")
			wantClaimRefused(t, openAs(t, tiers.Spec{URL: url}, tiers.Marker{Cluster: "other", Volume: 1}))
			wantClaimRefused(t, openAs(t, tiers.Spec{URL: url}, tiers.Marker{Cluster: "test", Volume: 2}))

			t.Log("an empty mount point")
			must(t, os.Rename(dir, dir+".away"))
			must(t, os.Mkdir(dir, 0o700))
			_, err := v.Stat(t.Context(), tiers.Object{ID: 99})
			wantError(t, err, tiers.ErrWrongVolume)
			wantRefused(t, v)
			wantEntries(t, dir, 0)

			t.Log("objects with no marker, a swapped disk, a newer format, and a damaged marker")
			must(t, os.Mkdir(filepath.Join(dir, "objects"), 0o700))
			wantClaimRefused(t, v)
			for _, text := range []string{`{"cluster":"test","volume":2}`, `{"cluster":"test","volume":1,"format":2}`, `{"clus`, ``} {
				must(t, os.WriteFile(filepath.Join(dir, markerName), []byte(text), 0o600))
				wantClaimRefused(t, v)
			}

			t.Log("the right disk again, with someone else's files on it")
			must(t, os.RemoveAll(dir))
			must(t, os.Rename(dir+".away", dir))
			for _, name := range []string{"notes", "000/notes", "000/0000000000005001"} {
				must(t, os.WriteFile(filepath.Join(dir, "objects", name), nil, 0o600))
			}
			wantContents(t, v, tiers.Object{ID: 1}, someBytes(9))
			if ids := volumetest.List(t, v); len(ids) != 1 {
				t.Errorf("listed %x", ids)
			}
		})
	}
}

func TestProbeCreatesNoFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missing")
	wantRefused(t, open(t, dir))
	_, err := os.Stat(dir)
	wantError(t, err, fs.ErrNotExist)
}

func TestFolderVerifierChangesWithEachOpen(t *testing.T) {
	dir := t.TempDir()
	first := claim(t, open(t, dir)).(tiers.Writable)
	obj, err := first.Create(t.Context(), 1, 7)
	must(t, err)
	before, err := first.WriteAt(t.Context(), obj, someBytes(9), 0, false)
	must(t, err)
	if _, after, err := open(t, dir).(tiers.Writable).Sync(t.Context(), obj); err != nil || after == before {
		t.Fatalf("verifier %x became %x, %v", before, after, err)
	}
}

func TestOpenLocal(t *testing.T) {
	dir := t.TempDir()
	claim(t, open(t, dir))
	for _, c := range []struct {
		spec   tiers.Spec
		volume uint32
		want   bool
	}{
		{tiers.Spec{URL: dir, Tier: tiers.NAS}, 1, true},
		{tiers.Spec{URL: dir, Tier: tiers.NAS}, 2, false},
		{tiers.Spec{URL: "nfs://localhost" + dir, Tier: tiers.NVMe}, 1, true},
		{tiers.Spec{URL: "nfs://localhost" + dir, Tier: tiers.NVMe}, 2, false},
		{tiers.Spec{URL: "nfs://localhost" + dir, Tier: tiers.NAS}, 1, false},
		{tiers.Spec{URL: "s3://bucket" + dir, Tier: tiers.NVMe}, 1, false},
	} {
		v, ok := tiers.OpenLocal(c.spec, tiers.Marker{Cluster: "test", Volume: c.volume})
		if ok != c.want {
			t.Errorf("%+v: got %v", c, ok)
		}
		if ok {
			must(t, v.Close())
		}
	}
}

func TestOpenNamesTheMistake(t *testing.T) {
	for want, spec := range map[string]tiers.Spec{
		"not an absolute folder": {URL: "data/vol"},
		"nfs://HOST/EXPORT":      {URL: "nfs:///export"},
		"s3://BUCKET/PREFIX":     {URL: "ftp://localhost/export"},
		`unknown option "vers"`:  {URL: "nfs://localhost/export?vers=4"},
		`"70000" is not a port`:  {URL: "nfs://localhost/export?mountport=70000"},
		"not an IP address":      {URL: "nfs://localhost/export", Addresses: []string{"localhost"}},
		"not hold credentials":   {URL: "s3://key:secret@bucket"},
		"valid bucket name":      {URL: "s3://localhost:9000/bucket"},
		"endpoint must be":       {URL: "s3://bucket", Endpoint: "localhost:9000"},
	} {
		if _, err := tiers.Open(spec, marker); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: got %v, want %q", spec, err, want)
		}
	}
}

func TestRefusedConnectionIsUnreachable(t *testing.T) {
	noAWSSettings(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	address := fmt.Sprintf("127.0.0.1:%d", testenv.FreePort(t, "127.0.0.1"))
	for _, spec := range []tiers.Spec{{URL: exportURL(address)}, {URL: "s3://bucket", Endpoint: "http://" + address}} {
		_, err := openAs(t, spec, marker).Claim(t.Context())
		if !errors.Is(err, tiers.ErrUnreachable) || !strings.Contains(err.Error(), "refused") {
			t.Errorf("%s: %v", spec.URL, err)
		}
	}
}
