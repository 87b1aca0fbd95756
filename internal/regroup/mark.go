package regroup

import (
	"encoding/json"
	"fmt"

	"github.com/terracefs/terrace/internal/namespace"
)

const markSetting = "regroup/move"

// mark is the record, and the error, of a move that has not been finished.
type mark struct {
	Share string            `json:"share"`
	ID    namespace.ShareID `json:"id"`
	From  string            `json:"from"`
	To    string            `json:"to"`
}

func (m *mark) Error() string {
	return fmt.Sprintf("the move of share %s from group %s to %s was interrupted; with the share given to %[3]s, run `mds migrate share %[1]s` again", m.Share, m.From, m.To)
}

func readMark(ns *namespace.Namespace) (m *mark, err error) {
	value, err := ns.Setting(markSetting)
	if err == nil && value != nil {
		err = json.Unmarshal(value, &m)
	}
	return m, err
}

// writeMark takes nil for none.
func writeMark(ns *namespace.Namespace, m *mark) (err error) {
	var value []byte
	if m != nil {
		if value, err = json.Marshal(m); err != nil {
			return err
		}
	}
	return ns.SetSetting(markSetting, value)
}

// Check refuses a namespace that is part of an unfinished move.
func Check(ns *namespace.Namespace) error {
	begun, err := readMark(ns)
	if begun != nil {
		return begun
	}
	return err
}
