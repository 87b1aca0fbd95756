package s3gateway

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/rig"
)

// page walks in views that each read a few names, and returns how many views that took.
func page(r *rig.Rig, w *walk) (keys []string, views int) {
	w.share = r.Inode("/ai").ID.Share()
	for done := false; !done; views++ {
		r.Must(r.Namespace.View(w.share, func(v *namespace.View) (err error) {
			done, err = w.step(v)
			return err
		}))
	}
	for _, o := range w.objects {
		keys = append(keys, o.key)
	}
	return append(keys, w.prefixes...), views
}

// listed is what S3 lists of sorted keys.
func listed(keys []string, prefix, delimiter, after string) (want []string) {
	for _, key := range keys {
		rest, ok := strings.CutPrefix(key, prefix)
		if head, _, cut := strings.Cut(rest, delimiter); cut && delimiter != "" {
			key = prefix + head + delimiter
			ok = ok && !strings.HasPrefix(after, key)
		}
		if ok && key > after {
			want = append(want, key)
		}
	}
	return slices.Compact(want)
}

func TestListingsAgreeWithSortedKeys(t *testing.T) {
	r, random := rig.New(t, nil), rand.New(rand.NewPCG(1, 2))
	word := func(letters string, least, most int) (w string) {
		for range least + random.IntN(most-least+1) {
			w += string(letters[random.IntN(len(letters))])
		}
		return w
	}
	var keys []string
	var fill func(dir string, depth int)
	fill = func(dir string, depth int) {
		taken := map[string]bool{}
		for range random.IntN(3*depth+1) + depth/3*20 {
			name := word("a-0!", 1, 3)
			switch {
			case taken[name]:
			case random.IntN(2) == 0:
				r.Create("/ai/"+dir+name, namespace.Dir)
				fill(dir+name+"/", depth-1)
			default:
				r.Create("/ai/"+dir+name, namespace.Regular)
				keys = append(keys, dir+name)
			}
			taken[name] = true
		}
		if len(taken) == 0 {
			keys = append(keys, dir)
		}
	}
	fill("", 3)
	slices.Sort(keys)

	for range 600 {
		some := keys[random.IntN(len(keys))]
		prefix := some[:random.IntN(min(len(some), 5)+1)]
		after := []string{"", word("a-0!/.", 0, 5), some, prefix + word("a-0/", 0, 3)}[random.IntN(4)]
		delimiter := []string{"", "/", "/", "-", "a/", "/a", "0!"}[random.IntN(7)]
		limit, budget := 1+random.IntN(12), 1+random.IntN(6)
		want := listed(keys, prefix, delimiter, after)
		for more := true; more; {
			w := &walk{prefix: prefix, delimiter: delimiter, after: after, limit: limit, perView: budget}
			got, _ := page(r, w)
			n := min(limit, len(want))
			if slices.Sort(got); !slices.Equal(got, want[:n]) || w.truncated != (n < len(want)) {
				t.Fatalf("prefix %q, delimiter %q, after %q: got %q (more: %v), want %q of %d", prefix, delimiter, after, got, w.truncated, want[:n], len(want))
			}
			want, after, more = want[n:], w.last, w.truncated
		}
	}
}

func TestAPageReadsFewNames(t *testing.T) {
	r := rig.New(t, nil)
	r.Create("/ai/a/1", namespace.Regular)
	r.Create("/ai/a/2", namespace.Regular)
	for i := range 300 {
		r.Create(fmt.Sprintf("/ai/a-%03d", i), namespace.Regular)
		r.Create(fmt.Sprintf("/ai/b/%03d", i), namespace.Regular)
	}
	for want, w := range map[string]*walk{
		"[a-151 a-152 a-153]": {after: "a-150"},
		"[a/2 b/000 b/001]":   {after: "a/1"},
		"[b/290 b/291 b/292]": {prefix: "b/29"},
		"[a-299 a/ b/]":       {after: "a-298", delimiter: "/"},
		"[a/1 a/2 a-]":        {prefix: "a", delimiter: "-"},
	} {
		w.limit, w.perView = 3, 10
		if got, views := page(r, w); fmt.Sprint(got) != want || views > 1 {
			t.Errorf("got %v in %d views of 10 names, want %s in one", got, views, want)
		}
	}
}

func TestAFolderThatIsNotScannedIsNotTakenForEmpty(t *testing.T) {
	r := rig.New(t, nil)
	id := r.Create("/ai/adopted", namespace.Dir)
	r.Change("/ai/adopted", func(_ *namespace.Tx, dir *namespace.Inode) { dir.Unscanned = true })
	w := &walk{share: id.Share(), limit: 3, perView: 10}
	err := r.Namespace.View(w.share, func(v *namespace.View) error {
		_, err := w.step(v)
		return err
	})
	if unscanned, ok := errors.AsType[*namespace.UnscannedError](err); !ok || unscanned.Dir != id || len(w.objects) > 0 {
		t.Errorf("got %d keys and %v, want to be asked for a scan", len(w.objects), err)
	}
}
