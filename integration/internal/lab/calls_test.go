package lab

import (
	"strings"
	"testing"
)

const someTrace = `# entries-in-buffer/entries-written: 8/8   #P:1
            perl-71      [000] .....    9.1: rpc_task_begin: task:00000009@00000003 flags=ASYNC
   kworker/u4:1-12       [000] .....    9.2: rpc_request: task:00000009@00000003 nfsv4 OPEN (async)
            perl-71      [000] .....    9.3: rpc_task_begin: task:00000009@00000005 flags=ASYNC
   kworker/u4:1-12       [000] .....    9.4: rpc_request: task:00000009@00000005 nfsv3 WRITE (async)
            perl-71      [000] .....    9.5: rpc_task_begin: task:0000000a@00000003 flags=ASYNC
  NFSv4 callback-50      [000] .....    9.6: nfs4_cb_recall: error=0 (OK) fileid=00:13:5
 10.77.0.1-manag-80      [000] .....    9.7: rpc_task_begin: task:0000000b@00000003 flags=ASYNC
   kworker/u4:1-12       [000] .....    9.8: rpc_request: task:0000000b@00000003 nfsv4 DELEGRETURN (async)
`

func TestCallsBelongToTheThreadThatBeganThem(t *testing.T) {
	calls, err := parseCalls(someTrace, "71")
	if err != nil || calls.Own.String() != "OPEN 1, WRITE3 1" || calls.Background.String() != "CB_RECALL 1, DELEGRETURN 1" {
		t.Errorf("%+v, %v", calls, err)
	}
	if _, err := parseCalls(strings.Replace(someTrace, "8/8", "8/9", 1), "71"); err == nil {
		t.Error("a trace that lost an entry was counted")
	}
}
