package sim

import (
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
)

const maxHandles = 5

// lastSetTime is later than every time that a model sets, and earlier than the clock.
var lastSetTime = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

var fileOperations = []operation{
	{8, (*model).writeWhole},
	{8, (*model).rewrite},
	{7, (*model).openAny},
	{10, onHandle((*model).write)},
	{6, onHandle((*model).read)},
	{3, onHandle((*model).sync)},
	{3, onHandle((*model).truncateOpen)},
	{2, onHandle((*model).setTimesOpen)},
	{5, onHandle((*model).closeHandle)},
	{4, (*model).truncate},
	{3, (*model).setTimes},
	{5, (*model).rename},
	{3, (*model).link},
	{4, (*model).remove},
	{1, (*model).toggleFolder},
	{22, (*model).verifyAny},
	{3, (*model).list},
}

var moves = []operation{{3, (*model).changeObjectives}, {3, (*model).awaitMove}}

var faults = []operation{{1, (*model).restart}, {2, (*model).crashVolume}, {1, (*model).blink}, {3, (*model).loseReply}}

func onHandle(run func(*model, *handle) error) func(*model) error {
	return func(m *model) error {
		if len(m.handles) == 0 {
			return nil
		}
		h := pick(m.rng, m.handles)
		if err := m.handOver(h.file, h.client); err != nil {
			return err
		}
		return run(m, h)
	}
}

// openName returns no handle if the open has rightly failed.
func (m *model) openName(flags int) (*handle, error) {
	cl, name := m.anyClient(), m.anyName()
	f := m.names[name]
	if err := m.handOver(f, nil); err != nil {
		return nil, err
	}
	m.logf("%s: open %s %#o", cl.name, name, flags)
	opened, err := cl.Open(m.ctx, name, flags, 0o644)
	switch {
	case f == nil && (flags&os.O_CREATE == 0 || !m.folders[path.Dir(name)]):
		return nil, wantError(err, true, nfs4.ErrNoEnt)
	case f != nil && flags&os.O_EXCL != 0:
		return nil, wantError(err, true, nfs4.ErrExist)
	case err != nil:
		return nil, err
	case f == nil:
		f = &file{links: 1, untold: make(map[*client]*handle)}
		m.names[name] = f
	case flags&os.O_TRUNC != 0:
		f.set(nil)
	}
	h := &handle{File: opened, client: cl, file: f, name: name, writes: flags&(os.O_WRONLY|os.O_RDWR) != 0}
	m.handles = append(m.handles, h)
	size := opened.Opened.Size
	truncatesNext := flags&(os.O_TRUNC|os.O_CREATE) == os.O_TRUNC
	return h, unless(size == int64(len(f.data)) || f.untold[cl] != nil || truncatesNext, "it opened with %d bytes, not %d", size, len(f.data))
}

func (m *model) openAny() error {
	if len(m.handles) >= maxHandles {
		return nil
	}
	_, err := m.openName(pick(m.rng, []int{
		os.O_RDONLY, os.O_RDONLY, os.O_RDWR, os.O_RDWR | os.O_SYNC, os.O_RDWR | os.O_TRUNC,
		os.O_RDWR | os.O_CREATE, os.O_RDWR | os.O_CREATE | os.O_EXCL, os.O_RDWR | os.O_CREATE | os.O_TRUNC,
	}))
	return err
}

func (m *model) writeWhole() error { return m.openWriteClose(os.O_WRONLY | os.O_CREATE | os.O_TRUNC) }
func (m *model) rewrite() error    { return m.openWriteClose(os.O_RDWR) }

func (m *model) openWriteClose(flags int) error {
	h, err := m.openName(flags)
	if h == nil || err != nil {
		return err
	}
	return errors.Join(m.write(h), m.closeHandle(h))
}

// anyOffset is in the file, at its end, or a little beyond.
func (m *model) anyOffset(f *file) int {
	return pick(m.rng, []int{0, m.rng.IntN(len(f.data) + 1), m.rng.IntN(len(f.data) + 1), len(f.data), len(f.data) + m.rng.IntN(100)})
}

func (m *model) write(h *handle) error {
	if !h.writes {
		return nil
	}
	f := h.file
	p, offset := noise(m.rng, m.anySize()), m.anyOffset(f)
	m.logf("%s: write %d at %d of %s", h.client.name, len(p), offset, h.name)
	f.set(patched(f.data, p, offset))
	f.unsynced, f.untold[h.client] = h, h
	return h.WriteAt(m.ctx, p, int64(offset))
}

func (m *model) read(h *handle) error {
	f := h.file
	p, offset := make([]byte, m.anySize()), m.anyOffset(f)
	m.logf("%s: read %d at %d of %s, and stat", h.client.name, len(p), offset, h.name)
	n, err := h.ReadAt(m.ctx, p, int64(offset))
	if err != nil {
		return err
	}
	attrs, err := h.Stat(m.ctx)
	if err != nil {
		return err
	}
	f.synced(h.client)
	return errors.Join(difference(p[:n], f.data[min(offset, len(f.data)):min(offset+len(p), len(f.data))]), m.checkAttrs(f, h.name, attrs))
}

func (m *model) sync(h *handle) error {
	m.logf("%s: sync %s", h.client.name, h.name)
	h.file.synced(h.client)
	return h.Sync(m.ctx)
}

func (m *model) closeHandle(h *handle) error {
	m.logf("%s: close %s", h.client.name, h.name)
	h.file.synced(h.client)
	m.handles = slices.DeleteFunc(m.handles, func(other *handle) bool { return other == h })
	return h.Close(m.ctx)
}

func (m *model) truncateOpen(h *handle) error {
	if !h.writes {
		return nil
	}
	size := m.anyOffset(h.file)
	m.logf("%s: ftruncate %s to %d", h.client.name, h.name, size)
	h.file.set(resized(h.file.data, size))
	h.file.synced(h.client)
	return h.Truncate(m.ctx, int64(size))
}

func (m *model) truncate() error {
	cl, name := m.anyClient(), m.anyName()
	f := m.names[name]
	if f == nil {
		return wantError(cl.Truncate(m.ctx, name, 0), true, nfs4.ErrNoEnt)
	}
	if err := m.handOver(f, cl); err != nil {
		return err
	}
	size := m.anyOffset(f)
	m.logf("%s: truncate %s to %d", cl.name, name, size)
	f.set(resized(f.data, size))
	f.synced(cl)
	return cl.Truncate(m.ctx, name, int64(size))
}

func (m *model) newTimes(f *file) (nfs4client.NewAttrs, error) {
	err := m.tellAll(f)
	f.touched()
	f.mtime = new(lastSetTime.Add(-time.Duration(m.rng.Int64N(1e18))))
	return nfs4client.NewAttrs{Mtime: f.mtime}, err
}

func (m *model) setTimesOpen(h *handle) error {
	m.logf("%s: futimes %s", h.client.name, h.name)
	attrs, err := m.newTimes(h.file)
	return errors.Join(err, h.SetAttr(m.ctx, attrs))
}

func (m *model) setTimes() error {
	cl, name := m.anyClient(), m.anyName()
	if m.names[name] == nil {
		return nil
	}
	m.logf("%s: utimes %s", cl.name, name)
	attrs, err := m.newTimes(m.names[name])
	return errors.Join(err, cl.SetAttr(m.ctx, name, attrs))
}

func (m *model) unlink(name string) {
	if f := m.names[name]; f != nil {
		f.links--
		f.touched()
		delete(m.names, name)
	}
}

func (m *model) rename() error {
	cl, from, to := m.anyClient(), m.anyName(), m.anyName()
	m.logf("%s: rename %s to %s", cl.name, from, to)
	f := m.names[from]
	missing := f == nil || !m.folders[path.Dir(to)]
	if !missing && m.names[to] != f {
		m.unlink(to)
		delete(m.names, from)
		m.names[to] = f
		f.touched()
	}
	return wantError(cl.Rename(m.ctx, from, to), missing, nfs4.ErrNoEnt)
}

func (m *model) link() error {
	cl, from, to := m.anyClient(), m.anyName(), m.anyName()
	m.logf("%s: link %s as %s", cl.name, from, to)
	f, err := m.names[from], cl.Link(m.ctx, from, to)
	switch {
	case f == nil || !m.folders[path.Dir(to)]:
		return wantError(err, true, nfs4.ErrNoEnt)
	case m.names[to] != nil:
		return wantError(err, true, nfs4.ErrExist)
	}
	m.names[to] = f
	f.links++
	f.touched()
	return err
}

func (m *model) remove() error {
	cl, name := m.anyClient(), m.anyName()
	if len(m.handles) > 0 && m.rng.IntN(3) == 0 {
		name = pick(m.rng, m.handles).name
	}
	m.logf("%s: remove %s", cl.name, name)
	missing := m.names[name] == nil
	m.unlink(name)
	return wantError(cl.Remove(m.ctx, name), missing, nfs4.ErrNoEnt)
}

func (m *model) toggleFolder() error {
	cl, dir := m.anyClient(), m.root+"/sometimes"
	m.logf("%s: make or remove %s", cl.name, dir)
	if !m.folders[dir] {
		m.folders[dir] = true
		return cl.Mkdir(m.ctx, dir, 0o755)
	}
	full := len(m.children(dir)) > 0
	if !full {
		delete(m.folders, dir)
	}
	return wantError(cl.Remove(m.ctx, dir), full, nfs4.ErrNotEmpty)
}

func (m *model) verifyAny() error {
	cl, name := m.anyClient(), m.anyName()
	m.logf("%s: stat and read %s", cl.name, name)
	return m.verifyFile(cl, name)
}

func (m *model) list() error {
	cl, dir := m.anyClient(), pick(m.rng, slices.Sorted(maps.Keys(m.folders)))
	m.logf("%s: list %s", cl.name, dir)
	return m.verifyFolder(cl, dir)
}

func (m *model) changeObjectives() error {
	objectives := pick(m.rng, placements)
	m.logf("apply %q", objectives)
	return m.put(objectives...)
}

// awaitMove lets the movers catch up with one file, which is looked at before and after. One with
// several names may have objectives that conflict, and one that is being written stays where it is.
func (m *model) awaitMove() error {
	cl, name := m.anyClient(), m.anyName()
	f := m.names[name]
	if f == nil || f.links > 1 || slices.ContainsFunc(m.handles, func(h *handle) bool { return h.file == f && h.writes }) {
		return nil
	}
	m.logf("%s: wait for %s to be aligned", cl.name, name)
	return errors.Join(m.verifyFile(cl, name), m.poll(func() error { return m.aligned(name) }), m.verifyFile(cl, name))
}

func (m *model) restart() error {
	m.logf("the mds restarts")
	m.stop()
	return m.start()
}

func (m *model) crashVolume() error {
	name := pick(m.rng, specs).Name
	m.logf("%s restarts", name)
	m.volumes[name].Crash()
	return nil
}

func (m *model) blink() error {
	name := pick(m.rng, specs).Name
	m.logf("%s is down for a moment", name)
	m.setDown(name, true)
	m.setDown(name, false)
	return nil
}

// loseReply drops every connection during the next commit, which is likely a request's.
func (m *model) loseReply() error {
	m.logf("the connections will drop")
	drop := sync.OnceFunc(m.dropConnections)
	m.onStep.Store(new(func(step string) error {
		if step == "commit done" {
			drop()
		}
		return nil
	}))
	return nil
}
