package tiers_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tiers/internal/volumetest"
)

func mustAll(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// adoptedPlace is a source, and a way to change it from outside.
type adoptedPlace struct {
	tiers.Volume
	member *tiers.Member
	put    func(path string, data []byte)
	remove func(path string)
}

func adopt(t *testing.T, spec tiers.Spec) *adoptedPlace {
	t.Helper()
	var err error
	spec.Source = source.Anything
	spec.Source, err = openAs(t, spec, tiers.Marker{}).(source.Source).Identify(t.Context())
	mustAll(t, err)
	set := tiers.NewSet(tiers.SetOptions{Interval: time.Hour})
	t.Cleanup(set.Close)
	m := set.Add(1, spec, openAs(t, spec, tiers.Marker{}), true)
	set.Settle(t.Context())
	return &adoptedPlace{Volume: m.Volume, member: m}
}

// adoptFolder starts with one file, "first".
func adoptFolder(t *testing.T, url, dir string) *adoptedPlace {
	t.Helper()
	put := func(path string, data []byte) {
		path = filepath.Join(dir, path)
		before, _ := os.Stat(path)
		mustAll(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644))
		for before != nil && ctimeOf(t, path).Equal(before.ModTime()) { // the file system's clock is coarse
			mustAll(t, os.WriteFile(path, data, 0o644))
		}
	}
	put("first", []byte("1"))
	p := adopt(t, tiers.Spec{URL: url})
	p.put, p.remove = put, func(path string) { mustAll(t, os.RemoveAll(filepath.Join(dir, path))) }
	return p
}

func ctimeOf(t *testing.T, path string) time.Time {
	var st unix.Stat_t
	mustAll(t, unix.Lstat(path, &st))
	return time.Unix(st.Ctim.Unix())
}

var lastObject uint64

func (p *adoptedPlace) object(t *testing.T, path string) tiers.Object {
	t.Helper()
	e, err := p.Volume.(source.Source).Lookup(t.Context(), path)
	mustAll(t, err)
	lastObject++
	return tiers.Object{ID: lastObject, Handle: e.Handle, Origin: tiers.Origin{Path: path, Stamp: e.Stamp}}
}

func (p *adoptedPlace) delete(t *testing.T, file tiers.Origin) {
	t.Helper()
	mustAll(t, p.tryDelete(t, file))
}

func (p *adoptedPlace) tryDelete(t *testing.T, file tiers.Origin) error {
	return p.Volume.(interface {
		Delete(context.Context, tiers.Origin) error
	}).Delete(t.Context(), file)
}

func (p *adoptedPlace) has(t *testing.T, path string) bool {
	t.Helper()
	_, err := p.Volume.(source.Source).Lookup(t.Context(), path)
	if !errors.Is(err, fs.ErrNotExist) {
		mustAll(t, err)
	}
	return err == nil
}

func TestFolderSource(t *testing.T) {
	dir := t.TempDir()
	p := adoptFolder(t, dir, dir)
	testSource(t, p)
	testTree(t, p, dir)

	t.Run("a folder that became a symlink is not followed", func(t *testing.T) {
		p.put("in/file", []byte("x"))
		obj, outside := p.object(t, "in/file"), filepath.Join(t.TempDir(), "out")
		mustAll(t, os.Rename(dir+"/in", outside), os.Symlink(outside, dir+"/in"))
		p.delete(t, obj.Origin)
		if _, err := p.ReadAt(t.Context(), obj, make([]byte, 1), 0); !errors.Is(err, tiers.ErrNotFound) {
			t.Errorf("read: %v", err)
		}
		_, err := os.Stat(outside + "/file")
		mustAll(t, err)
	})
	t.Run("a mount hides files, and is not entered", func(t *testing.T) {
		p.put("m/under/file", []byte("x"))
		obj := p.object(t, "m/under/file")
		if err := unix.Mount("none", dir+"/m/under", "tmpfs", 0, ""); err != nil {
			t.Skip("cannot mount: ", err)
		}
		defer func() { mustAll(t, unix.Unmount(dir+"/m/under", 0)) }()
		_, statErr := p.Stat(t.Context(), obj)
		_, listErr := p.Volume.(source.Tree).ListFolder(t.Context(), source.Entry{Path: "m/under"}, "")
		for _, err := range []error{statErr, listErr} {
			if err == nil || errors.Is(err, tiers.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got %v", err)
			}
		}
		if all, _ := listFolder(t, p, "m"); !all["under"].Mounted {
			t.Errorf("listed %+v", all)
		}
	})
	t.Run("a swapped folder is refused", func(t *testing.T) {
		obj := p.object(t, "first")
		mustAll(t, os.Rename(dir, filepath.Join(t.TempDir(), "away")))
		p.put("first", []byte("1"))
		if _, err := p.Stat(t.Context(), obj); !errors.Is(err, tiers.ErrWrongVolume) || errors.Is(err, tiers.ErrNotFound) {
			t.Errorf("stat: %v", err)
		}
	})
}

func TestExportSource(t *testing.T) {
	address := testenv.GaneshaSource(t, false)
	u, err := url.Parse(address)
	mustAll(t, err)
	p := adoptFolder(t, address, u.Path)
	testSource(t, p)
	testTree(t, p, u.Path)

	t.Run("only what anyone may read, and nobody write, is exposed", func(t *testing.T) {
		p.put("shown", []byte("x"))
		for mode, want := range map[fs.FileMode]bool{0o644: true, 0o444: true, 0o640: false, 0o646: false} {
			mustAll(t, os.Chmod(u.Path+"/shown", mode))
			handle, err := p.Volume.(interface {
				Expose(context.Context, tiers.Object) (string, error)
			}).Expose(t.Context(), p.object(t, "shown"))
			if mustAll(t, err); (handle != "") != want {
				t.Errorf("mode %o: handle %x", mode, handle)
			}
		}
	})
	t.Run("another root handle is refused", func(t *testing.T) {
		spec := p.member.Spec
		spec.Source += "00"
		if _, err := openAs(t, spec, tiers.Marker{}).Probe(t.Context()); !errors.Is(err, tiers.ErrWrongVolume) {
			t.Errorf("probe: %v", err)
		}
	})
}

func TestBucketSource(t *testing.T) {
	s3 := startS3(t)
	client, err := minio.New(strings.TrimPrefix(s3.Endpoint, "http://"), &minio.Options{Creds: credentials.NewStaticV4(s3.AccessKey, s3.SecretKey, "")})
	mustAll(t, err, client.MakeBucket(t.Context(), "old", minio.MakeBucketOptions{}))
	put := func(path string, data []byte) {
		_, err := client.PutObject(t.Context(), "old", "pre/"+path, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
		mustAll(t, err)
	}
	put("first", []byte("1"))
	p := adopt(t, tiers.Spec{URL: "s3://old/pre", Endpoint: s3.Endpoint})
	p.put, p.remove = put, func(path string) {
		mustAll(t, client.RemoveObject(t.Context(), "old", "pre/"+path, minio.RemoveObjectOptions{}))
	}
	testSource(t, p)

	put("d/a b+c%?", []byte("odd"))
	put("d/e/f", nil)
	for shallow, want := range map[bool]string{true: "d/a b+c%?:1 d/e/:2 ", false: "d/a b+c%?:1 d/e/f:1 "} {
		page, err := p.Volume.(source.Bucket).Keys(t.Context(), "d/", shallow, "")
		mustAll(t, err)
		got := ""
		for _, e := range page.Entries {
			if got += fmt.Sprintf("%s:%d ", e.Path, e.Type); e.Type == source.Regular {
				_, err := tiers.Sum(t.Context(), p, tiers.Object{Origin: tiers.Origin{Path: e.Path, Stamp: e.Stamp}}, e.Size)
				mustAll(t, err)
			}
		}
		if got != want || page.Next != "" {
			t.Errorf("listed %q and then %q, want %q", got, page.Next, want)
		}
	}
}

// testSource is the contract of every kind. It leaves the source taken over.
func testSource(t *testing.T, p *adoptedPlace) {
	ctx := t.Context()
	t.Run("it cannot be written", func(t *testing.T) {
		if _, ok := p.Volume.(tiers.Writable); ok || p.Put(ctx, 1, strings.NewReader("x"), 1) == nil || p.has(t, "terrace-volume.json") {
			t.Error("it can")
		}
	})
	t.Run("a change is never mixed in, and is told of once", func(t *testing.T) {
		const size = 10 << 20 // more than is read ahead
		old := bytes.Repeat([]byte{1}, size)
		p.put("big", old)
		defer p.remove("big")
		obj, told := p.object(t, "big"), make(chan string, 8)
		p.Volume.(source.Source).OnChange(func(_ context.Context, path string, _ uint64) { told <- path })
		defer p.Volume.(source.Source).OnChange(nil)
		if head := make([]byte, 3); mustRead(t, p, obj, head, size-2) != 2 || head[1] != 1 {
			t.Errorf("its end reads %v", head)
		}
		length := int64(size)
		if _, ok := p.Volume.(source.Bucket); ok {
			length = 1 // MinIO holds a write back until a long GET has ended
		}
		body, err := p.Get(ctx, obj, 0, length)
		mustAll(t, err)
		defer body.Close()
		p.put("big", bytes.Repeat([]byte{2}, size))
		got, err := io.ReadAll(body)
		if bytes.Contains(got, []byte{2}) || int64(len(got)) < length && err == nil {
			t.Errorf("read %d bytes, new ones among them or too few: %v", len(got), err)
		}
		if n, err := p.ReadAt(ctx, obj, make([]byte, 1), size-1); n > 0 || !errors.Is(err, tiers.ErrCorrupt) {
			t.Errorf("read %d more: %v", n, err)
		}
		for range 2 {
			if _, err := tiers.Sum(ctx, p, obj, size); !errors.Is(err, tiers.ErrCorrupt) {
				t.Errorf("sum: %v", err)
			}
		}
		if len(told) != 1 || <-told != "big" {
			t.Errorf("told %d more times", len(told))
		}
	})
	t.Run("a file that is gone is lost only if the source is not empty", func(t *testing.T) {
		p.put("second", []byte("2"))
		obj := p.object(t, "second")
		p.remove("second")
		if _, err := p.Stat(ctx, obj); !errors.Is(err, tiers.ErrNotFound) {
			t.Errorf("stat: %v", err)
		}
		p.remove("first")
		_, statErr := p.Stat(ctx, obj)
		_, probeErr := p.Probe(ctx)
		_, lookupErr := p.Volume.(source.Source).Lookup(ctx, "second")
		for _, err := range []error{statErr, probeErr, lookupErr} {
			if !errors.Is(err, tiers.ErrWrongVolume) || errors.Is(err, tiers.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("when empty: %v", err)
			}
		}
		p.put("first", []byte("1"))
		_, err := p.Probe(ctx)
		mustAll(t, err)
	})
	t.Run("only an unchanged file is deleted, and only after a take-over", func(t *testing.T) {
		p.put("doomed", []byte("a"))
		stale := p.object(t, "doomed")
		if p.delete(t, stale.Origin); !p.has(t, "doomed") {
			t.Fatal("deleted without a take-over")
		}
		p.member.SetTakeOver(true)
		p.put("doomed", []byte("b"))
		if err := p.tryDelete(t, stale.Origin); !errors.Is(err, source.ErrLeft) || !p.has(t, "doomed") {
			t.Fatalf("a file that has changed: %v", err)
		}
		fresh := p.object(t, "doomed")
		for range 2 {
			if p.delete(t, fresh.Origin); p.has(t, "doomed") {
				t.Fatal("not deleted")
			}
		}
	})
	t.Run("a volume inside it is neither listed nor deleted from", func(t *testing.T) {
		const object = "vol/objects/000/0000000000000001"
		for _, path := range []string{object, "vol/terrace-volume.json", "vol/other"} {
			p.put(path, []byte("x"))
		}
		if p.delete(t, p.object(t, object).Origin); !p.has(t, object) {
			t.Error("an object was deleted")
		}
		var page source.Page
		var err error
		if tree, ok := p.Volume.(source.Tree); ok {
			page, err = tree.ListFolder(ctx, source.Entry{Path: "vol"}, "")
		} else {
			page, err = p.Volume.(source.Bucket).Keys(ctx, "vol/", true, "")
		}
		if err != nil || len(page.Entries) != 3 {
			t.Fatalf("%+v: %v", page, err)
		}
		for _, e := range page.Entries {
			if (e.Err == nil) != (e.Path == "vol/other") {
				t.Errorf("%s: %v", e.Path, e.Err)
			}
		}
	})
}

func listFolder(t *testing.T, p *adoptedPlace, path string) (all map[string]source.Entry, pages int) {
	t.Helper()
	all = make(map[string]source.Entry)
	for cursor := ""; pages == 0 || cursor != ""; pages++ {
		page, err := p.Volume.(source.Tree).ListFolder(t.Context(), source.Entry{Path: path}, cursor)
		mustAll(t, err)
		for _, e := range page.Entries {
			if _, twice := all[e.Name]; twice || e.Err != nil || e.Path != path+"/"+e.Name {
				t.Fatalf("listed twice (%t), or wrongly: %+v", twice, e)
			}
			all[e.Name] = e
		}
		cursor = page.Next
	}
	return all, pages
}

func testTree(t *testing.T, p *adoptedPlace, dir string) {
	t.Run("a listing has the attributes", func(t *testing.T) {
		const odd = "a \n\xff*"
		mtime := time.Unix(1e9, 123456789)
		p.put("t/"+odd, []byte("abc"))
		in := dir + "/t/"
		mustAll(t, os.Link(in+odd, in+"link"), os.Chmod(in+odd, 0o750|fs.ModeSetuid), os.Chtimes(in+odd, mtime, mtime),
			os.Symlink("../x", in+"sym"), unix.Mkfifo(in+"fifo", 0o600), os.Mkdir(in+"sub", 0o770))
		all, _ := listFolder(t, p, "t")
		if e := all[odd]; e.Type != source.Regular || e.Mode != 0o4750 || e.Size != 3 || e.Links != 2 || !e.Mtime.Equal(mtime) ||
			e.UID != uint32(os.Geteuid()) || e.FileID != all["link"].FileID || e.ACL == source.HasACL || e.Stamp != p.object(t, e.Path).Origin.Stamp {
			t.Errorf("the file is %+v", e)
		}
		if sub := all["sub"]; len(all) != 5 || all["sym"].Target != "../x" || all["fifo"].Type != source.FIFO || sub.Type != source.Dir || sub.Mounted {
			t.Errorf("listed %+v", all)
		}
	})
	t.Run("a large folder comes in pages", func(t *testing.T) {
		const names = 1200
		p.put("many/0", nil)
		for i := 1; i < names; i++ {
			mustAll(t, os.Link(dir+"/many/0", fmt.Sprintf("%s/many/%0200d", dir, i)))
		}
		if all, pages := listFolder(t, p, "many"); len(all) != names || pages < 2 {
			t.Errorf("%d names in %d pages", len(all), pages)
		}
	})
	t.Run("an ACL that gives the group less than the mode shows is not taken for none", func(t *testing.T) {
		p.put("acl/file", nil)
		// user::rw-, user:7:r--, group::---, mask::r--, other::---
		acl := "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\x07\x00\x00\x00" +
			"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
		if err := unix.Setxattr(dir+"/acl/file", "system.posix_acl_access", []byte(acl), 0); err != nil {
			t.Skip("the temporary folder takes no ACL: ", err)
		}
		// Ganesha cannot tell, and must not be taken to have said that there is none.
		if all, _ := listFolder(t, p, "acl"); all["file"].ACL == source.NoACL || p.member.Spec.URL == dir && all["file"].ACL != source.HasACL {
			t.Errorf("listed %+v", all)
		}
	})
	t.Run("all hard links are deleted, also after a crash between them", func(t *testing.T) {
		for _, crashed := range []bool{false, true} {
			p.put("h/a", []byte("x"))
			mustAll(t, os.Link(dir+"/h/a", dir+"/h/b"), os.Link(dir+"/h/a", dir+"/c"))
			p.put("h/other", []byte("x"))
			file := p.object(t, "h/a").Origin
			if file.Links = "h/b\x00h/other\x00c\x00"; crashed {
				p.remove("h/a")
			}
			if p.delete(t, file); p.has(t, "h/a") || p.has(t, "h/b") || p.has(t, "c") || !p.has(t, "h/other") {
				t.Errorf("crashed %t: a link is left, or another file is gone", crashed)
			}
		}
	})
}

func TestAGroupThatIsRefusedShowsAnACL(t *testing.T) {
	const procAccess = 4
	dir := t.TempDir()
	proxy := volumetest.NewProxy(t, volumetest.GoNFS(t, dir))
	p := adoptFolder(t, exportURL(proxy.Address), dir)
	p.put("d/public", nil)
	p.put("d/shared", nil)
	mustAll(t, os.Chmod(dir+"/d/shared", 0o640))
	if all, _ := listFolder(t, p, "d"); all["shared"].ACL != source.UnknownACL {
		t.Errorf("listed %+v", all)
	}
	proxy.Tamper(func(call *volumetest.Call) []byte {
		results := call.Forward()
		if call.Procedure == procAccess {
			clear(results[len(results)-4:])
		}
		return results
	})
	if all, _ := listFolder(t, p, "d"); all["shared"].ACL != source.HasACL || all["public"].ACL != source.UnknownACL {
		t.Errorf("listed %+v", all)
	}
}

func mustRead(t *testing.T, v tiers.Volume, obj tiers.Object, p []byte, offset int64) int {
	t.Helper()
	n, err := v.ReadAt(t.Context(), obj, p, offset)
	mustAll(t, err)
	return n
}
