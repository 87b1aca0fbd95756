package tiers

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/terracefs/terrace/internal/nfs3"
	"github.com/terracefs/terrace/internal/xdr"
)

// commitEvery bounds what a Put leaves uncommitted, and so how long one COMMIT takes and how much
// an outage costs.
const commitEvery = 128 << 20

var errMayLand = errors.New("the server has not restarted, so a write that got no answer may still land")

func (e *export) Put(ctx context.Context, id uint64, src io.Reader, size int64) error {
	if err := checkRange(0, size); err != nil {
		return e.wrap(err)
	}
	obj, _, err := e.create(ctx, id, nfs3.Change{Mode: new(uint32(privateMode))})
	if err != nil {
		return e.wrap(err)
	}
	p := exportPut{export: e, obj: obj, src: newFeed(src), size: size}
	if err := p.run(ctx); err != nil {
		return e.undo(ctx, id, err)
	}
	return nil
}

// exportPut fills a new object.
type exportPut struct {
	*export
	obj     Object
	src     feed
	size    int64
	durable int64      // all before this offset is committed
	doubted []*mounted // see writeBatch
}

// run goes back to the last COMMIT after an outage, if the source can.
func (p *exportPut) run(ctx context.Context) error {
	for {
		err := p.wrap(p.store(ctx))
		if err == nil || p.src.copying == nil || p.src.copying.err != nil || !p.src.outage.outlast(ctx, err) {
			return err
		}
		if failed := p.src.outage.retry(ctx, func() error { return p.dispelDoubts(ctx) }); failed != nil {
			return errors.Join(err, failed)
		}
		p.src.copying.rewind(p.durable)
	}
}

// dispelDoubts makes sure that no WRITE without an answer is still alive. It would do no harm during
// the copy, but the object may later be opened and changed. Only a restart of the server ends it.
func (p *exportPut) dispelDoubts(ctx context.Context) error {
	if len(p.doubted) == 0 {
		return nil
	}
	_, now, err := p.commit(ctx, p.obj)
	if err != nil {
		return p.wrap(err)
	}
	if slices.ContainsFunc(p.doubted, func(m *mounted) bool { then := Verifier(m.verifier.Load()); return then == 0 || then == now }) {
		return errMayLand
	}
	p.doubted = nil
	return nil
}

// store writes what is not yet durable, but for its holes.
func (p *exportPut) store(ctx context.Context) error {
	b, err := p.newBatch(ctx, p.obj)
	if err != nil {
		return err
	}
	defer func() {
		_ = b.wait() // each return has its own error
		p.doubted = b.doubted
	}()
	b.sync = p.size <= int64(b.step)
	for offset := p.durable; offset < p.size && b.failure() == nil; {
		chunk, at := xdr.GetBuffer(int(min(p.size-offset, int64(b.step)))), offset
		if err := fill(p.src, chunk); err != nil {
			return err
		}
		offset += int64(len(chunk))
		endsInHole := offset == p.size && isHole(chunk, (len(chunk)-1)/holeSize*holeSize)
		b.spawn(func() {
			for start, data := range dataRuns(chunk) {
				b.write(ctx, data, at+int64(start))
			}
			if xdr.PutBuffer(chunk); endsInHole { // it would leave the file short
				b.write(ctx, zeros[:1], p.size-1)
			}
		})
		if offset-p.durable >= commitEvery {
			if err := b.flush(ctx); err != nil {
				return err
			}
			p.durable = offset
			p.src.outage.over()
		}
	}
	return b.flush(ctx)
}
