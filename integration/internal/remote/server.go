// Package remote lets a test make system calls in a guest, one at a time. A check that spans two
// hosts is then one plain function, and no process has to start in an emulated guest.
//
// Both ends are x86-64 Linux, so call numbers and structures mean the same on each.
package remote

import (
	"errors"
	"net"
	"net/rpc"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Port is where the guest listens.
const Port = "7001"

// User is whom a call is made as. The zero value is root.
type User struct {
	UID, GID uint32
	Groups   []uint32
}

// Arg is an argument of a system call: a number, or memory that holds In and has room for Out bytes.
type Arg struct {
	Number int64
	In     []byte
	Out    int
}

// Request is a system call.
type Request struct {
	User User
	Call uintptr
	Args []Arg
}

// Reply is its outcome. Out is the memory of the last argument that asked for some.
type Reply struct {
	N     int64
	Errno unix.Errno
	Out   []byte
}

// Mapping asks for Data to be swapped with a file's bytes at Offset, through a shared mapping.
type Mapping struct {
	FD, Offset int
	Data       []byte
}

// Serve answers calls on l.
func Serve(l net.Listener) error {
	unix.Umask(0)
	server := rpc.NewServer()
	if err := server.RegisterName("Guest", guest{}); err != nil {
		return err
	}
	server.Accept(l)
	return nil
}

type guest struct{}

func (guest) Call(req Request, reply *Reply) error {
	if req.User.UID != 0 {
		runtime.LockOSThread() // and never unlocked, so the thread and its identity end with the call
		if err := become(req.User); err != nil {
			return err
		}
	}
	var words [6]uintptr
	var memory [6][]byte
	for i, arg := range req.Args {
		words[i] = uintptr(arg.Number)
		if size := max(len(arg.In), arg.Out); size > 0 {
			memory[i] = aligned(size)
			copy(memory[i], arg.In)
			words[i] = uintptr(unsafe.Pointer(&memory[i][0]))
		}
		if arg.Out > 0 {
			reply.Out = memory[i]
		}
	}
	n, _, errno := unix.Syscall6(req.Call, words[0], words[1], words[2], words[3], words[4], words[5])
	runtime.KeepAlive(memory)
	reply.N, reply.Errno = int64(n), errno
	return nil
}

// become changes the calling thread alone.
func become(u User) error {
	groups := make([]int, len(u.Groups))
	for i, gid := range u.Groups {
		groups[i] = int(gid)
	}
	return errors.Join(unix.Setgroups(groups), unix.Setfsgid(int(u.GID)), unix.Setfsuid(int(u.UID)))
}

// aligned returns memory on the heap that suits O_DIRECT.
func aligned(size int) []byte {
	const page = 4096
	buf := make([]byte, size+page)
	skip := int(-uintptr(unsafe.Pointer(&buf[0])) % page)
	return buf[skip : skip+size]
}

func (guest) Swap(m Mapping, old *[]byte) error {
	mapped, err := unix.Mmap(m.FD, 0, m.Offset+len(m.Data), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	*old = append(*old, mapped[m.Offset:]...)
	copy(mapped[m.Offset:], m.Data)
	return errors.Join(unix.Msync(mapped, unix.MS_SYNC), unix.Munmap(mapped))
}
