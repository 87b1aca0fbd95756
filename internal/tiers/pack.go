package tiers

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/xdr"
)

const (
	parallelReads = 16
	// widestGap is the most dead bytes that are read to save a request for the next member of a pack.
	widestGap = 128 << 10
	tarBlock  = 512
)

// PackFile is a small file to put in a pack.
type PackFile struct {
	Source Object
	Size   int64
	// Want is the source's checksum, if it is known.
	Want Checksum
	// The rest is for the tar header. Path may hold any bytes but NUL.
	Path           string
	Mode, UID, GID uint32
	Mtime          time.Time
}

// Packed is what became of a PackFile: its place and checksum, or an ErrSource that left it out.
type Packed struct {
	Offset   int64
	Checksum Checksum
	Err      error
}

// Pack is Copy for many small files, which it holds in memory. It stores them as one tar file, and
// returns that object's size and the outcome for each. It stores nothing, and returns a size of
// zero, if none could be read. The Transfer's Source, Size and Want are not used.
func Pack(ctx context.Context, t Transfer, files []PackFile) (int64, []Packed, error) {
	p := packer{Transfer: t, files: files, data: make([][]byte, len(files)), packed: make([]Packed, len(files))}
	if p.readAll(ctx); ctx.Err() != nil {
		return 0, nil, context.Cause(ctx)
	}
	if !slices.ContainsFunc(p.packed, func(f Packed) bool { return f.Err == nil }) {
		return 0, p.packed, nil
	}
	archive, err := p.archive()
	if err == nil {
		err = p.store(ctx, archive)
	}
	if err != nil {
		return 0, nil, err
	}
	return int64(len(archive)), p.packed, nil
}

// PutPack stores files that are in memory as one tar file, durably, and returns its size and the
// place of each. Like any write, and unlike a copy, it is not read back. Source and Want are not used.
func PutPack(ctx context.Context, to Volume, id uint64, files []PackFile, contents [][]byte) (int64, []Packed, error) {
	p := packer{files: files, data: slices.Clone(contents), packed: make([]Packed, len(files))}
	for i, data := range contents {
		p.packed[i].Checksum = sumOf(data)
	}
	archive, err := p.archive()
	if err != nil {
		return 0, nil, err
	}
	defer xdr.PutBuffer(archive)
	return int64(len(archive)), p.packed, to.Put(ctx, id, bytes.NewReader(archive), int64(len(archive)))
}

type packer struct {
	Transfer
	files  []PackFile
	data   [][]byte
	packed []Packed
}

func sumOf(data []byte) Checksum { return Checksum(max(xxh3.Hash(data), 1)) }

// runs groups the files, by index, into those that one request can read.
func (p *packer) runs() (runs [][]int) {
	order := make([]int, len(p.files))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := p.files[i].Source.In, p.files[j].Source.In
		return cmp.Or(cmp.Compare(a.Pack, b.Pack), cmp.Compare(a.Offset, b.Offset))
	})
	var last Extent
	for _, i := range order {
		in := p.files[i].Source.In
		if gap := in.Offset - last.Offset - last.Length; in.Pack == 0 || in.Pack != last.Pack || gap < 0 || gap > widestGap {
			runs = append(runs, nil)
		}
		runs[len(runs)-1], last = append(runs[len(runs)-1], i), in
	}
	return runs
}

// span returns what to read for a run. One byte more shows whether a loose object is too long.
func (p *packer) span(run []int) (obj Object, offset, length int64) {
	first, last := p.files[run[0]], p.files[run[len(run)-1]]
	if !first.Source.packed() {
		return first.Source, 0, first.Size + 1
	}
	offset = first.Source.In.Offset
	return Object{ID: first.Source.In.Pack}, offset, last.Source.In.Offset + last.Size - offset
}

// readAll asks no more of a volume that has stopped answering, and keeps what it has by then.
func (p *packer) readAll(ctx context.Context) {
	ctx, watchdog := newWatchdog(ctx)
	defer watchdog.stop()
	var silent atomic.Pointer[error]
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for _, run := range p.runs() {
		obj, offset, length := p.span(run)
		var err error
		if why := silent.Load(); why != nil {
			err = *why
		} else if p.Pace != nil {
			err = watchdog.excuse(func() error { return p.Pace(ctx, length, 0) })
		}
		if err != nil {
			p.deal(run, nil, err)
			continue
		}
		group.Go(func() error {
			data := make([]byte, length)
			n, err := p.From.ReadAt(ctx, obj, data, offset)
			if err = explainStall(ctx, objectName(obj.ID), err); errors.Is(err, ErrUnreachable) {
				silent.Store(&err)
			}
			watchdog.moved()
			p.deal(run, data[:n], err)
			return nil
		})
	}
	_ = group.Wait() // each file has its own error
}

// deal gives each file of a run its part of what was read, and checks that.
func (p *packer) deal(run []int, data []byte, failed error) {
	for _, i := range run {
		f, own, err := p.files[i], data, failed
		if f.Source.packed() {
			own = data[min(f.Source.In.Offset-p.files[run[0]].Source.In.Offset, int64(len(data))):]
			own = own[:min(f.Size, int64(len(own)))]
		}
		switch sum := sumOf(own); {
		case err != nil:
		case int64(len(own)) != f.Size:
			err = fmt.Errorf("%w: %s does not have %d bytes", ErrCorrupt, objectName(f.Source.ID), f.Size)
		case f.Want != 0 && sum != f.Want:
			err = wrongSum(f.Source.ID, sum, f.Want)
		default:
			p.data[i], p.packed[i].Checksum = own, sum
			continue
		}
		p.packed[i].Err = fmt.Errorf("%w: %w", ErrSource, err)
	}
}

// archive uses GNU's format, which takes names of any length and any bytes, and any id or time.
func (p *packer) archive() ([]byte, error) {
	room := 2 * tarBlock
	for _, data := range p.data {
		room += len(data) + 2*tarBlock
	}
	out := bytes.NewBuffer(xdr.GetBuffer(room)[:0])
	w := tar.NewWriter(out)
	for i, f := range p.files {
		if p.packed[i].Err != nil {
			continue
		}
		err := w.WriteHeader(&tar.Header{
			Format: tar.FormatGNU, Typeflag: tar.TypeReg, Name: strings.TrimPrefix(f.Path, "/"), Size: f.Size,
			Mode: int64(f.Mode), Uid: int(f.UID), Gid: int(f.GID), ModTime: f.Mtime.Truncate(time.Second),
		})
		if p.packed[i].Offset = int64(out.Len()); err == nil {
			_, err = w.Write(p.data[i])
		}
		if err != nil {
			return nil, fmt.Errorf("packing %q: %w", f.Path, err)
		}
		p.data[i] = nil
	}
	err := w.Close()
	return out.Bytes(), err
}

// store puts the archive, and then checks the whole and each member as the target has them.
func (p *packer) store(ctx context.Context, archive []byte) error {
	t := Transfer{From: inMemory{data: archive}, To: p.To, Target: p.Target, Size: int64(len(archive)), Progress: p.Progress}
	if p.Pace != nil {
		t.Pace = func(ctx context.Context, _, target int64) error { return p.Pace(ctx, 0, target) }
	}
	sum, err := t.put(ctx)
	if err != nil {
		return err
	}
	made := t.readBack(sum)
	if err = made.open(ctx); err == nil {
		defer made.close()
		err = p.verify(made)
	}
	if err != nil {
		return fmt.Errorf("verifying the pack: %w", err)
	}
	return nil
}

func (p *packer) verify(made *checkedReader) error {
	back := make([]byte, made.size)
	if _, err := io.ReadFull(made, back); err != nil {
		return err
	}
	for i, f := range p.packed {
		if f.Err != nil {
			continue
		}
		if sum := sumOf(back[f.Offset:][:p.files[i].Size]); sum != f.Checksum {
			return wrongSum(p.Target, sum, f.Checksum)
		}
	}
	return nil
}

// inMemory is as much of a volume as the source of a Transfer needs.
type inMemory struct {
	Volume
	data []byte
}

func (m inMemory) Get(_ context.Context, _ Object, offset, _ int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(m.data[offset:])), nil
}
