package sandbox

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The runtime promises to keep these two for such use: see go.dev/issue/67401.

//go:linkname entersyscall runtime.entersyscall
func entersyscall()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// sleepUntil sleeps on for as long as it wakes to a new time in the deadline's file.
func sleepUntil(at time.Duration, fd int) error {
	if errno := sleepOn(unix.NsecToTimespec(int64(at)), uintptr(fd)); errno != 0 {
		return errno
	}
	return nil
}

// sleepOn is one system call to the runtime, whose monitor thread would wake after each
// and take most of an idle sandbox's CPU time. So it must call nothing that needs stack.
//
//go:nosplit
//go:norace
//go:nocheckptr
func sleepOn(until unix.Timespec, fd uintptr) (errno syscall.Errno) {
	entersyscall()
	for {
		_, _, errno = syscall.RawSyscall6(unix.SYS_CLOCK_NANOSLEEP, deadlineClock, unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&until)), 0, 0, 0)
		var next, again unix.Timespec // a read that fails leaves a time in the past
		_, _, _ = syscall.RawSyscall6(unix.SYS_PREAD64, fd, uintptr(unsafe.Pointer(&next)), unsafe.Sizeof(next), 0, 0, 0)
		_, _, _ = syscall.RawSyscall6(unix.SYS_PREAD64, fd, uintptr(unsafe.Pointer(&again)), unsafe.Sizeof(again), 0, 0, 0)
		if errno != 0 || next != again || next == until {
			break
		}
		until = next
	}
	exitsyscall()
	return errno
}
