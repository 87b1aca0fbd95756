package nfs3

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

func TestHasACL(t *testing.T) {
	// reply has the status, no attributes, the mask, the entries as type, id and rights, and the count of default ones.
	reply := func(defaults uint32, entries ...uint32) []uint32 {
		n := uint32(len(entries) / 3)
		return append(append([]uint32{0, 0, 11, n, n}, entries...), defaults, 0)
	}
	plain := []uint32{1, 0, 6, 4, 0, 4, 16, 0, 4, 32, 0, 0}
	cases := map[string]struct {
		reply []uint32
		has   bool
		err   error
	}{
		"plain":         {reply: reply(0, plain...)},
		"named user":    {reply: reply(0, append([]uint32{2, 7, 0}, plain...)...), has: true},
		"narrow group":  {reply: reply(0, 1, 0, 6, 4, 0, 0, 16, 0, 4, 32, 0, 0), has: true},
		"default":       {reply: reply(4, plain...), has: true},
		"no entries":    {reply: reply(0), err: ErrNoACLs},
		"not supported": {reply: []uint32{10004, 0}, err: ErrNoACLs},
		"not served":    {err: ErrNoACLs},
		"failure":       {reply: []uint32{uint32(ErrIO), 0}, err: ErrIO},
	}
	port := serve(t, func(req *rpc.Request, w *xdr.Writer) rpc.Status {
		if words := cases[req.Args.String(maxHandle)].reply; words != nil && req.Program == 100227 {
			return writeWords(w, words...)
		}
		return rpc.ProgramUnavailable
	})
	s, err := Connect(t.Context(), []netip.AddrPort{netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port)}, 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for name, want := range cases {
		if has, err := s.HasACL(t.Context(), Handle(name)); has != want.has || !errors.Is(err, want.err) {
			t.Errorf("%s: %t, %v", name, has, err)
		}
	}
}
