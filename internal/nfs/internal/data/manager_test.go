package data

import "testing"

// After an upgrade, a client that does not come back is fenced by what the old release stored.
func TestAHolderStaysAsItWasStored(t *testing.T) {
	if got := holderOf("Linux NFSv4.2 gpu01"); got != 0xea3c6ba5df63c5f7 {
		t.Errorf("the holder is %#x", got)
	}
}
