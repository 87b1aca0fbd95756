package namespace

import (
	"testing"
	"time"
)

func TestALentCopyThatComesBackClearsSetuid(t *testing.T) {
	for _, lent := range []bool{false, true} {
		old := Contents{Size: 1, Copies: []Copy{{Volume: 1, Object: 1, Lent: lent}}}
		for name, comeBack := range map[string]func(*Inode){
			"recover": func(ino *Inode) { ino.Kept = &old; ino.Recover(time.Unix(1, 0)) },
			"seal":    func(ino *Inode) { ino.Intent = &Intent{Base: old}; ino.Seal(time.Unix(1, 0)) },
		} {
			ino := &Inode{Type: Regular, Mode: 0o4755, Contents: Contents{Size: 1, Copies: []Copy{{Volume: 2, Object: 2}}}}
			if comeBack(ino); ino.Privileged() == lent {
				t.Errorf("%s, with Lent %v, left the mode %o", name, lent, ino.Mode)
			}
		}
	}
}
