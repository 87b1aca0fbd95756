package data

import (
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/nfs/internal/later"
)

func TestDirtMergesRangesAndKeepsTheLowestTruncation(t *testing.T) {
	d := dirt{changes: noChanges}
	for i := range int64(1000) {
		d.wrote(10*grain+i, 10*grain+i+1)
	}
	d.wrote(grain-1, grain+1)
	d.wrote(2*grain, 3*grain)
	d.truncated(7)
	d.truncated(9)
	if len(d.spans) > 100 {
		t.Errorf("%d ranges are held", len(d.spans))
	}
	if got := d.take(false); got.floor != 7 || !slices.Equal(got.spans, []span{{0, 3 * grain}, {10 * grain, 11 * grain}}) {
		t.Errorf("took %+v", got)
	}
	if got := d.take(false); got.floor != noChanges.floor || len(got.spans) > 0 {
		t.Errorf("took %+v again", got)
	}
}

func TestWriterThatNeverStopsFallsBehindTheCopy(t *testing.T) {
	d := dirt{changes: noChanges}
	d.wrote(0, 1<<30)
	end := int64(1 << 30)
	for d.pending() > lastLot {
		lot := d.take(true).bytes()
		for copied := int64(0); copied < lot; copied += chunkSize {
			for ; !later.Is(d.admit()); end += chunkSize / 4 {
				d.wrote(end, end+chunkSize/4)
			}
			d.copied(chunkSize)
		}
		if next := d.pending(); next < lot/2 || next > lot/2+2*headway {
			t.Fatalf("%d bytes were written while %d were copied", next, lot)
		}
	}
}
