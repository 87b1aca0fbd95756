package main

import (
	"time"

	"github.com/terracefs/terrace/internal/units"
)

// sizeFlag is a flag that takes a size such as 4GiB.
type sizeFlag struct{ bytes *int64 }

func (f sizeFlag) Type() string   { return "size" }
func (f sizeFlag) String() string { return size(*f.bytes) }

func (f sizeFlag) Set(text string) (err error) {
	*f.bytes, err = units.Size(text)
	return err
}

// durationFlag is a flag that takes a duration such as 36h or 30d.
type durationFlag struct{ span *time.Duration }

func (f durationFlag) Type() string   { return "duration" }
func (f durationFlag) String() string { return f.span.String() }

func (f durationFlag) Set(text string) (err error) {
	*f.span, err = units.Duration(text)
	return err
}
