package sim

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/tree"
)

// model is what one tree should look like. It promises what NFS does: a client sees another's
// writes once that has synced them.
type model struct {
	*cluster
	clients []*client
	rng     *rand.Rand
	root    string

	folders map[string]bool
	names   map[string]*file
	handles []*handle
	history []string

	comparedAcrossMoves int64
}

type file struct {
	data  []byte
	links uint32
	inode uint64
	// mtime is the time that was set, until the next write.
	mtime *time.Time
	// change is the highest change attribute that has been seen; stale says that the next must be higher.
	change uint64
	stale  bool
	// seen is how the file looked, and where it was, when first seen after its last change.
	seen   *visible
	seenOn string
	// unsynced has written without syncing, and untold without telling the mds.
	unsynced *handle
	untold   map[*client]*handle
}

type handle struct {
	*nfs4client.File
	client *client
	file   *file
	name   string // when it was opened
	writes bool
}

func (f *file) touched() { f.seen, f.stale = nil, true }

func (f *file) set(data []byte) {
	f.touched()
	f.data, f.mtime = data, nil
}

type operation struct {
	weight int
	run    func(*model) error
}

func newModel(c *cluster, clients []*client, root string, rng *rand.Rand) *model {
	m := &model{cluster: c, clients: clients, rng: rng, root: root, folders: make(map[string]bool), names: make(map[string]*file)}
	for _, dir := range []string{root, root + "/hot", root + "/cold"} {
		c.must(clients[0].Mkdir(c.ctx, dir, 0o755))
		m.folders[dir] = true
	}
	return m
}

// run takes some random steps. Its error ends with the steps that led to it.
func (m *model) run(steps int, operations []operation) error {
	var choices []func(*model) error
	for _, op := range operations {
		choices = append(choices, slices.Repeat([]func(*model) error{op.run}, op.weight)...)
	}
	for range steps {
		m.watchdog.Reset(patience)
		if err := pick(m.rng, choices)(m); err != nil {
			return fmt.Errorf("%w\nafter:\n%s", err, strings.Join(m.history[max(len(m.history)-60, 0):], "\n"))
		}
	}
	return nil
}

func (m *model) logf(format string, args ...any) {
	m.history = append(m.history, fmt.Sprintf("%5d ", len(m.history))+fmt.Sprintf(format, args...))
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func (m *model) anyClient() *client { return pick(m.rng, m.clients) }

func (m *model) anyName() string {
	return path.Join(m.root, pick(m.rng, []string{"hot", "hot", "cold", "cold", "sometimes"}), fmt.Sprint("f", m.rng.IntN(5)))
}

// anySize is mostly small, and now and then more than one READ or WRITE can carry.
func (m *model) anySize() int {
	if m.rng.IntN(150) == 0 {
		return 1<<20 + m.rng.IntN(1<<20+4096)
	}
	return 1 + m.rng.IntN(1<<m.rng.IntN(15))
}

// handOver lets a client see all of a file's writes. The mds need not be told of them.
func (m *model) handOver(f *file, to *client) error {
	if f == nil || f.unsynced == nil || f.unsynced.client == to {
		return nil
	}
	h := f.unsynced
	f.unsynced = nil
	m.logf("  %s: datasync %s", h.client.name, h.name)
	return h.Datasync(m.ctx)
}

// synced notes that a client has synced its writes to a file, and told the mds.
func (f *file) synced(cl *client) {
	if f.unsynced != nil && f.unsynced.client == cl {
		f.unsynced = nil
	}
	delete(f.untold, cl)
}

// tellAll syncs every write to a file, so that none can count as following what comes next.
func (m *model) tellAll(f *file) error {
	for _, cl := range m.clients {
		if h := f.untold[cl]; h != nil {
			if err := h.Sync(m.ctx); err != nil {
				return err
			}
			f.synced(cl)
		}
	}
	return nil
}

// checkAttrs compares what a client was told of a file with the model, and with what was seen before.
func (m *model) checkAttrs(f *file, name string, a nfs4client.Attrs) error {
	if f.inode == 0 {
		f.inode = a.FileID
	}
	err := errors.Join(
		unless(a.FileID == f.inode, "its inode number went from %d to %d", f.inode, a.FileID),
		unless(a.Links == f.links, "it has %d links, not %d", a.Links, f.links),
		unless(a.Size == int64(len(f.data)), "its size is %d, not %d", a.Size, len(f.data)),
		unless(f.mtime == nil || a.Mtime.Equal(*f.mtime), "its mtime is %v, not the %v that was set", a.Mtime, f.mtime),
		unless(f.mtime != nil || a.Mtime.After(lastSetTime), "its mtime is still %v after a write", a.Mtime),
		unless(a.Change > f.change || a.Change == f.change && !f.stale, "its change attribute went from %d to %d", f.change, a.Change),
	)
	f.change, f.stale = a.Change, false
	if len(f.untold) > 0 { // the LAYOUTCOMMIT that is to come will move the times
		return err
	}
	now, where := visibleOf(a), m.whereIs(f, name)
	if f.seen == nil {
		f.seen, f.seenOn = &now, where
	}
	if where != "" && f.seenOn != "" && where != f.seenOn {
		m.comparedAcrossMoves++
	}
	return errors.Join(err, unless(now == *f.seen, "it was %v on %s, and is %v on %s", *f.seen, f.seenOn, now, where))
}

func (m *model) whereIs(f *file, name string) string {
	found, err := tree.Find(m.Namespace, share+"/"+name)
	if err != nil || m.names[name] != f {
		return ""
	}
	return fmt.Sprint(m.volumesOf(found.Inode))
}

func (m *model) verifyFile(cl *client, name string) error {
	f := m.names[name]
	if err := m.handOver(f, cl); err != nil {
		return err
	}
	attrs, err := cl.Stat(m.ctx, name)
	if f == nil || err != nil {
		return wantError(err, f == nil, nfs4.ErrNoEnt)
	}
	f.synced(cl)
	got, err := cl.ReadFile(m.ctx, name)
	if err = errors.Join(err, m.checkAttrs(f, name, attrs), difference(got, f.data)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// wantError checks an outcome that should be one error if a condition holds, and otherwise none.
func wantError(err error, expected bool, want error) error {
	if !expected {
		return err
	}
	return unless(errors.Is(err, want), "got %v, want %v", err, want)
}

func (m *model) children(dir string) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(m.names)), maps.Keys(m.folders))
	all = slices.DeleteFunc(all, func(name string) bool { return path.Dir(name) != dir })
	slices.Sort(all)
	return all
}

func (m *model) verifyFolder(cl *client, dir string) error {
	entries, err := cl.ReadDir(m.ctx, dir)
	if err != nil {
		return err
	}
	var got []string
	for _, e := range entries {
		name := path.Join(dir, e.Name)
		got = append(got, name)
		if f := m.names[name]; f != nil && len(f.untold) == 0 && e.Have.Has(nfs4.AttrSize) {
			if err := m.checkAttrs(f, name, e.Attrs); err != nil {
				return fmt.Errorf("%s, in a listing: %w", name, err)
			}
		}
	}
	slices.Sort(got)
	return unless(slices.Equal(got, m.children(dir)), "%s lists %v, not %v", dir, got, m.children(dir))
}

func (m *model) verifyAll() (err error) {
	for _, cl := range m.clients {
		for dir := range m.folders {
			err = errors.Join(err, m.verifyFolder(cl, dir))
		}
		for name := range m.names {
			err = errors.Join(err, m.verifyFile(cl, name))
		}
	}
	return err
}

func (m *model) closeAll() (err error) {
	for len(m.handles) > 0 {
		err = errors.Join(err, m.closeHandle(m.handles[0]))
	}
	return err
}
