package kv

import (
	"encoding/binary"
	"fmt"
	"testing"
)

// An upgrade may follow a crash, and PostgreSQL keeps its log across any stop, so these bytes may never change.
func TestStoredBytes(t *testing.T) {
	at := position{Mark: [markSize]byte([]byte("our mark")), Next: 258, Whole: true}
	r := record(nil).reset().add(3, []byte("key"), []byte("value")).add(24, []byte("gone"), nil)
	r.seal(at)
	encoded, _ := binary.Append(nil, binary.BigEndian, at)
	const want = "6f7572206d61726b" + "21c4e8050ce2c445" + "0000000000000102" + "0000000000000032" + "0303056b657976616c7565" + "180400676f6e65" +
		" log=6f7572206d61726b000000000000010201 [db-log0 db-log1]"
	if got := fmt.Sprintf("%x %s=%x %s", r, positionKey, encoded, logPaths("db")); got != want {
		t.Errorf("got %s", got)
	}
}
