package metastore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/postgres"
)

const witnessInterval = time.Second

func witnessPath(dir string) string { return filepath.Join(dir, "postgres.seen") }

type witness struct {
	dir     string
	seen    int64 // zero if there is no witness
	stored  int64
	written time.Time
}

func readWitness(dir string) (*witness, error) {
	w := &witness{dir: dir}
	text, err := os.ReadFile(witnessPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return w, nil
	} else if err != nil {
		return nil, err
	}
	if w.seen, err = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err != nil || w.seen <= 0 {
		return nil, fmt.Errorf("%s is damaged; if PostgreSQL has every commit, remove it", witnessPath(dir))
	}
	w.stored = w.seen
	return w, nil
}

// admitFolder refuses a data folder whose own metadata still counts.
func (w *witness) admitFolder() error {
	if w.seen == 0 && exists(datadir.Database(w.dir)) {
		return fmt.Errorf("%s holds metadata, and `store` names PostgreSQL; run `mds migrate postgres` first", w.dir)
	}
	return nil
}

// admit says why a database must not be served, if it must not.
func (w *witness) admit(st postgres.Standing) error {
	switch {
	case st.State == postgres.Arriving:
		return errors.New("the metadata's move to this database was interrupted; run `mds migrate postgres` again")
	case st.State == postgres.Moved:
		return errors.New("the metadata has left this database; where `mds migrate bbolt` ran, let that finish and take `store` out of the configuration")
	case st.Committed < w.seen:
		return fmt.Errorf("its last commit is %d, and was %d: %w", st.Committed, w.seen, postgres.ErrRewound)
	}
	return nil
}

func (w *witness) note(committed int64) error {
	if w.seen = max(w.seen, committed); w.seen == w.stored {
		return nil
	}
	err := datadir.WriteFile(witnessPath(w.dir), func(f *os.File) error {
		_, err := fmt.Fprintln(f, w.seen)
		return err
	})
	if err == nil {
		w.stored, w.written = w.seen, time.Now()
	}
	return err
}

func (w *witness) noteNowAndThen(committed int64) error {
	if w.seen = max(w.seen, committed); time.Since(w.written) < witnessInterval {
		return nil
	}
	return w.note(committed)
}

// UseBolt makes a data folder's own database the one that counts.
func UseBolt(dir string) error {
	if err := os.Remove(witnessPath(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return kv.SyncFolder(dir)
}
