package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	locale        = "C.UTF-8"
	descriptorDir = "/proc/self/fd"
	searchOnly    = unix.O_PATH
	// deadlineClock goes on while the machine sleeps, as a lease's time does.
	deadlineClock = unix.CLOCK_BOOTTIME
)

// executable names the running binary, even after its file is replaced or deleted.
func executable() (string, error) { return "/proc/self/exe", nil }

func becomeSupervisor() error {
	// Where /proc is read-only, the worker does this from outside.
	if err := offerToOOMKiller("self"); err != nil && !errors.Is(err, unix.EROFS) {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	// This shuts processes of the same user out of our memory and descriptors.
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// elders are the entries of /proc known to be older than this process, and so no
// descendants. A reused PID gets another inode. Only a subreaper sees any.
var elders = struct {
	sync.Mutex
	entries map[procEntry]bool
	started uint64
}{}

type procEntry struct {
	pid   int
	inode uint64
}

// processTable leaves out what is older than this process. It is not complete if
// a process went away while it was read.
func processTable() (table []tableEntry, complete bool, err error) {
	proc, err := unix.Open("/proc", unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, false, os.NewSyscallError("open /proc", err)
	}
	defer unix.Close(proc)
	entries, err := listProc(proc)
	if err != nil {
		return nil, false, os.NewSyscallError("read /proc", err)
	}
	elders.Lock()
	defer elders.Unlock()
	self := os.Getpid()
	if elders.entries == nil {
		own, _ := readStat(proc, self)
		elders.started = own.Started
	}
	known := elders.entries
	elders.entries, complete = make(map[procEntry]bool, len(known)), true
	for _, entry := range entries {
		if known[entry] || entry.pid == self {
			elders.entries[entry] = true
		} else if stat, ok := readStat(proc, entry.pid); !ok {
			complete = false
		} else if stat.Started < elders.started {
			elders.entries[entry] = true
		} else {
			table = append(table, stat)
		}
	}
	return table, complete, nil
}

// listProc reads getdents64(2) itself, since os.ReadDir drops the inodes.
func listProc(proc int) (entries []procEntry, err error) {
	const sizeAt, nameAt = unsafe.Offsetof(unix.Dirent{}.Reclen), unsafe.Offsetof(unix.Dirent{}.Name)
	var buffer [8 << 10]byte
	for {
		n, err := unix.Getdents(proc, buffer[:])
		if n <= 0 {
			return entries, err
		}
		for rest := buffer[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[sizeAt:]):] {
			if name, _, _ := bytes.Cut(rest[nameAt:], []byte{0}); name[0] >= '1' && name[0] <= '9' {
				pid, _ := strconv.Atoi(string(name))
				entries = append(entries, procEntry{pid, binary.NativeEndian.Uint64(rest)})
			}
		}
	}
}

func readStat(proc, pid int) (tableEntry, bool) {
	fd, err := unix.Openat(proc, strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return tableEntry{}, false
	}
	defer unix.Close(fd)
	var buffer [1 << 10]byte
	n, _ := unix.Read(fd, buffer[:])
	return parseStat(pid, buffer[:max(n, 0)])
}

// parseStat reads proc_pid_stat(5), whose second field is a name of any bytes.
func parseStat(pid int, stat []byte) (tableEntry, bool) {
	const state, parent, threads, started = 0, 1, 17, 19
	fields := bytes.SplitN(bytes.TrimSpace(stat[bytes.LastIndexByte(stat, ')')+1:]), []byte(" "), started+2)
	if len(fields) <= started {
		return tableEntry{}, false
	}
	// A process whose first thread has ended shows as a zombie while the others run.
	entry := tableEntry{zombie: string(fields[state]) == "Z" && string(fields[threads]) == "1"}
	entry.PID = pid
	entry.Parent, _ = strconv.Atoi(string(fields[parent]))
	entry.Started, _ = strconv.ParseUint(string(fields[started]), 10, 64)
	return entry, true
}
