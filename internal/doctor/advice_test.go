package doctor

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/terracefs/terrace/internal/exam"
)

func TestAQuotedWordReachesTheShellWholeAndNeedsNoEscaping(t *testing.T) {
	for _, text := range []string{"/nvme", "a b'c", "x\t';echo ran;'", "new\nline\\", "\xff$(echo ran)"} {
		word := Quote(text)
		out, err := exec.Command("bash", "-c", "printf %s "+word).Output()
		if err != nil || string(out) != text || strings.ContainsFunc(word, unicode.IsControl) {
			t.Errorf("%q, written %s, arrives as %q: %v", text, word, out, err)
		}
	}
}

func TestNoCommandGoesThroughASymlink(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink(t.TempDir(), filepath.Join(dir, exam.ObjectsDir)); err != nil {
		t.Fatal(err)
	}
	found, err := exam.LocalFolders(dir)
	if err != nil {
		t.Fatal(err)
	}
	var n notes
	n.judgeFolders("gpu1", dir, found, 0)
	if all := n.diagnosis().Findings; len(all) != 1 || !strings.Contains(all[0].Text, "not a folder") || strings.Contains(all[0].Fix, "chmod") {
		t.Errorf("%+v", all)
	}
}
