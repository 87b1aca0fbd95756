package filetree

import (
	"io/fs"
	"slices"
)

// Remove deletes what info describes, with all below it. It follows no symlink.
func (w *Work) Remove(top Place, info fs.FileInfo) {
	t := w.list(top, info)
	w.each(t.files, func(it item) {
		if p := top.Join(it.name); w.ok(p, p.files.Remove(p.name)) {
			if w.Done.Files.Add(1); it.info.Mode().IsRegular() {
				w.Done.Bytes.Add(it.info.Size())
			}
		}
	})
	for _, level := range slices.Backward(t.levels()) {
		w.each(level, func(it item) {
			if p := top.Join(it.name); w.ok(p, p.files.Remove(p.name)) {
				w.Done.Folders.Add(1)
			}
		})
	}
}
