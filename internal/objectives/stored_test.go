package objectives

import "testing"

// A set's ranks are stored under the Ranking, which may therefore never change.
func TestStoredBytes(t *testing.T) {
	o := mustParse(t, `[{name: o, path: ['/ai/{b,a}/ck-*', '/ai/\*/x'], except: /**/*.tmp, complete_when: [done, ../latest], newest: 2, copies: 2}]`).all()[0]
	if got := o.Ranking(); got != 0x8a57880a1ae93a24 {
		t.Errorf("the ranking is %#x", got)
	}
}

func TestAGlobIsNotSpelledLikeTheNameThatItMatches(t *testing.T) {
	before, after := mustParse(t, `[{name: o, path: '/ai/\*', copies: 2}]`), mustParse(t, `[{name: o, path: '/ai/*', copies: 2}]`)
	if got := Affected(before, after); len(got) != 1 || got[0] != "/ai" {
		t.Errorf("the change affects %q", got)
	}
}
