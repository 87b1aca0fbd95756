// Pattern writes and verifies seeded file contents in the lab's guests, where checksums are slow.
// Each byte follows from its seed and its offset, so a stale or misplaced one is found and named.
//
//	pattern write [-truncate] [-append] [-offset N] FILE SEED:LENGTH...
//	pattern verify [-direct] [-until STOPFILE] FILE SEED:LENGTH...
//
// With -until, verify holds one descriptor and repeats until STOPFILE exists, printing "verified" after
// each pass. The file's inode number, size, mtime and ctime must not change meanwhile.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const blockSize = 1 << 20

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "pattern:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	usage := errors.New("usage: pattern write|verify [OPTIONS] FILE SEED:LENGTH [SEED:LENGTH ...]")
	if len(args) == 0 {
		return usage
	}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	truncate := flags.Bool("truncate", false, "write: open with O_TRUNC")
	appending := flags.Bool("append", false, "write: open with O_APPEND")
	offset := flags.Int64("offset", 0, "write: where to start")
	direct := flags.Bool("direct", false, "verify: open with O_DIRECT")
	until := flags.String("until", "", "verify: repeat until this file exists")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if flags.NArg() < 2 {
		return usage
	}
	want, err := parseContents(flags.Args()[1:])
	if err != nil {
		return err
	}
	switch args[0] {
	case "write":
		return write(flags.Arg(0), when(*truncate, os.O_TRUNC)|when(*appending, os.O_APPEND), *offset, want)
	case "verify":
		return verify(flags.Arg(0), when(*direct, unix.O_DIRECT), *until, want)
	}
	return usage
}

func when(set bool, flag int) int {
	if set {
		return flag
	}
	return 0
}

// write closes without fsync, as most programs do.
func write(path string, mode int, offset int64, c contents) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if err != nil {
		return err
	}
	whence := io.SeekStart
	if mode&os.O_APPEND != 0 {
		whence = io.SeekEnd
	}
	if offset, err = f.Seek(offset, whence); err == nil {
		_, err = io.CopyBuffer(struct{ io.Writer }{f}, c.readerAt(offset), make([]byte, blockSize))
	}
	return errors.Join(err, f.Close())
}

func verify(path string, mode int, until string, want contents) error {
	f, err := os.OpenFile(path, os.O_RDONLY|mode, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	// A mapping is aligned as O_DIRECT requires.
	buf, err := unix.Mmap(-1, 0, blockSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return err
	}
	if until == "" {
		return compare(f, buf, want)
	}
	first, err := identify(f)
	if err != nil {
		return err
	}
	for {
		if err := compare(f, buf, want); err != nil {
			return err
		}
		if now, err := identify(f); err != nil {
			return err
		} else if now != first {
			return fmt.Errorf("%s was %+v and is now %+v", path, first, now)
		}
		fmt.Println("verified")
		if _, err := os.Stat(until); err == nil {
			return nil
		}
	}
}

// compare reads all of f once.
func compare(f *os.File, buf []byte, c contents) error {
	expected, want := c.readerAt(0), make([]byte, len(buf))
	for offset := int64(0); ; offset += int64(len(buf)) {
		n, err := f.ReadAt(buf, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("at offset %d: %w", offset, err)
		}
		m, _ := io.ReadFull(expected, want) // It fails only by ending.
		if !bytes.Equal(buf[:n], want[:m]) {
			return difference(f.Name(), offset, buf[:n], want[:m])
		}
		if n < len(buf) {
			return nil
		}
	}
}

func difference(path string, offset int64, got, want []byte) error {
	i := 0
	for i < len(got) && i < len(want) && got[i] == want[i] {
		i++
	}
	offset += int64(i)
	switch {
	case i == len(got):
		return fmt.Errorf("%s ends early, at offset %d", path, offset)
	case i == len(want):
		return fmt.Errorf("%s goes on past offset %d", path, offset)
	}
	return fmt.Errorf("%s differs at offset %d: got %x, want %x", path, offset, got[i:min(i+8, len(got))], want[i:min(i+8, len(want))])
}

type identity struct {
	Inode, Size  uint64
	Mtime, Ctime unix.StatxTimestamp
}

// identify asks the server rather than the attribute cache.
func identify(f *os.File) (identity, error) {
	var s unix.Statx_t
	if err := unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, &s); err != nil {
		return identity{}, fmt.Errorf("stat %s: %w", f.Name(), err)
	}
	return identity{s.Ino, s.Size, s.Mtime, s.Ctime}, nil
}
