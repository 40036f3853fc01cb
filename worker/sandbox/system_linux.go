package sandbox

import (
	"bytes"
	"os"
	"strconv"
	"time"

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
func executable() (string, error) { return "/proc/self/exe", nil } //nolint:unparam // It can fail on macOS.

func becomeSupervisor() error {
	// Children inherit the score: when memory runs out, they go before the worker.
	if err := os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	// This shuts processes of the same user out of our memory and descriptors.
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

func sleepUntil(at time.Duration) error {
	until := unix.NsecToTimespec(int64(at))
	return unix.ClockNanosleep(deadlineClock, unix.TIMER_ABSTIME, &until, nil)
}

// processTable is not complete if a process went away while it was read.
func processTable() (table []tableEntry, complete bool, err error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, false, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(0)
	if err != nil {
		return nil, false, err
	}
	complete = true
	self := os.Getpid()
	var buffer [1024]byte
	for _, name := range names {
		if name[0] > '9' {
			continue
		}
		pid, _ := strconv.Atoi(name)
		if pid == self {
			continue
		}
		fd, err := unix.Openat(int(proc.Fd()), name+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		n := 0
		if err == nil {
			n, _ = unix.Read(fd, buffer[:])
			unix.Close(fd)
		}
		if entry, ok := parseStat(pid, buffer[:max(n, 0)]); ok {
			table = append(table, entry)
		} else {
			complete = false
		}
	}
	return table, complete, nil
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
