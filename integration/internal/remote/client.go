package remote

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/rpc"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// patience ends a call that hangs.
const patience = 2 * time.Minute

// Process is the remoted of one guest, acting as one user in one folder. Errors wrap a unix.Errno.
type Process struct {
	rpc  *rpc.Client
	user User
	dir  string
}

// Dial connects to a remoted.
func Dial(address string) (Process, error) {
	client, err := rpc.Dial("tcp", address+":"+Port)
	return Process{rpc: client}, err
}

// As returns the process acting as another user.
func (p Process) As(u User) Process {
	p.user = u
	return p
}

// In returns the process with names relative to another folder.
func (p Process) In(dir string) Process {
	p.dir = dir
	return p
}

// Path is the argument for a name in the process's folder.
func (p Process) Path(name string) Arg { return Text(p.dir + "/" + name) }

// Text is the argument for a C string.
func Text(s string) Arg { return Arg{In: append([]byte(s), 0)} }

// N is the argument for a number.
func N[T ~int | ~int64 | ~uint32](n T) Arg { return Arg{Number: int64(n)} }

func await(call *rpc.Call) error {
	select {
	case <-call.Done:
		return call.Error
	case <-time.After(patience):
		return fmt.Errorf("no answer in %v", patience)
	}
}

// Call makes any system call.
func (p Process) Call(call uintptr, args ...Arg) (Reply, error) {
	reply := new(Reply)
	if err := await(p.rpc.Go("Guest.Call", Request{p.user, call, args}, reply, nil)); err != nil {
		return Reply{}, fmt.Errorf("system call %d: %w", call, err)
	}
	if reply.Errno != 0 {
		return Reply{}, fmt.Errorf("system call %d: %w", call, reply.Errno)
	}
	return *reply, nil
}

// Do is Call for one that returns nothing.
func (p Process) Do(call uintptr, args ...Arg) error {
	_, err := p.Call(call, args...)
	return err
}

type structure interface {
	unix.Statx_t | unix.Statfs_t | unix.Flock_t | unix.Timespec | [2]unix.Timespec
}

// Struct is the argument for a structure, which the call may change.
func Struct[T structure](v T) Arg {
	return Arg{In: memoryOf(&v), Out: len(memoryOf(&v))}
}

func memoryOf[T structure](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

func result[T structure](reply Reply, err error) (v T, _ error) {
	copy(memoryOf(&v), reply.Out)
	return v, err
}

// Stat describes a name, fresh from the server, without following a symlink.
func (p Process) Stat(name string) (unix.Statx_t, error) {
	return result[unix.Statx_t](p.Call(unix.SYS_STATX, N(unix.AT_FDCWD), p.Path(name),
		N(unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_FORCE_SYNC), N(unix.STATX_BASIC_STATS), Struct(unix.Statx_t{})))
}

// Statfs describes the folder's file system.
func (p Process) Statfs() (unix.Statfs_t, error) {
	return result[unix.Statfs_t](p.Call(unix.SYS_STATFS, p.Path("."), Struct(unix.Statfs_t{})))
}

// Now reads the guest's clock.
func (p Process) Now() (time.Time, error) {
	now, err := result[unix.Timespec](p.Call(unix.SYS_CLOCK_GETTIME, N(unix.CLOCK_REALTIME), Struct(unix.Timespec{})))
	return time.Unix(now.Unix()), err
}

// File is a descriptor in the guest.
type File struct {
	Process Process
	FD      Arg
}

// Open is open(2).
func (p Process) Open(name string, flags int, mode uint32) (File, error) {
	reply, err := p.Call(unix.SYS_OPEN, p.Path(name), N(flags), N(mode))
	if err != nil {
		err = fmt.Errorf("open %q: %w", name, err)
	}
	return File{p, N(reply.N)}, err
}

// Do makes a system call that takes the descriptor first.
func (f File) Do(call uintptr, args ...Arg) error {
	return f.Process.Do(call, append([]Arg{f.FD}, args...)...)
}

// Close is close(2).
func (f File) Close() error { return f.Do(unix.SYS_CLOSE) }

// Write is one pwrite(2), which must be whole. With O_APPEND, Linux ignores the offset.
func (f File) Write(offset int, data []byte) error {
	reply, err := f.Process.Call(unix.SYS_PWRITE64, f.FD, Arg{In: data}, N(len(data)), N(offset))
	if err == nil && int(reply.N) != len(data) {
		err = fmt.Errorf("wrote %d of %d bytes", reply.N, len(data))
	}
	return err
}

// Read is one pread(2).
func (f File) Read(offset, length int) ([]byte, error) {
	reply, err := f.Process.Call(unix.SYS_PREAD64, f.FD, Arg{Out: length}, N(length), N(offset))
	return reply.Out[:reply.N], err
}

// Swap exchanges bytes with the file through a shared mapping, and syncs that.
func (f File) Swap(offset int, data []byte) ([]byte, error) {
	old := new([]byte)
	if err := await(f.Process.rpc.Go("Guest.Swap", Mapping{int(f.FD.Number), offset, data}, old, nil)); err != nil {
		return nil, err
	}
	return *old, nil
}

// Stat describes the file as the client knows it.
func (f File) Stat() (unix.Statx_t, error) {
	return result[unix.Statx_t](f.Process.Call(unix.SYS_STATX, f.FD, Text(""),
		N(unix.AT_EMPTY_PATH), N(unix.STATX_BASIC_STATS), Struct(unix.Statx_t{})))
}

// Lock is fcntl(2) with one of the lock commands.
func (f File) Lock(command int, kind int16, start, length int64) (unix.Flock_t, error) {
	return result[unix.Flock_t](f.Process.Call(unix.SYS_FCNTL, f.FD, N(command), Struct(unix.Flock_t{Type: kind, Start: start, Len: length})))
}

// Names returns a folder's next few names, and none at its end.
func (f File) Names() (names []string, err error) {
	const size, lengthAt, nameAt = 4096, 16, 19
	reply, err := f.Process.Call(unix.SYS_GETDENTS64, f.FD, Arg{Out: size}, N(size))
	for rest := reply.Out[:reply.N]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[lengthAt:]):] {
		name, _, _ := bytes.Cut(rest[nameAt:], []byte{0})
		names = append(names, string(name))
	}
	return names, err
}
