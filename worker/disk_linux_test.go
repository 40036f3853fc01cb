package worker_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/worker"
)

// inOwnMounts reports whether the test runs in a mount namespace of its own. If not, it runs
// the test again in one, and the caller returns.
func inOwnMounts(t *testing.T) bool {
	t.Helper()
	const marker = "DROVER_TEST_OWN_MOUNTS"
	if os.Getenv(marker) != "" {
		return true
	}
	t.Parallel()
	command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=5m")
	command.Env = append(os.Environ(), marker+"=1")
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Geteuid() != 0 {
		command.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		command.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		command.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

// mountDisk puts a file system of 8 MiB and 500 inodes on a new folder.
func mountDisk(t *testing.T, dir string) string {
	t.Helper()
	check(t, os.MkdirAll(dir, 0o700))
	check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=8m,nr_inodes=500"))
	t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// fill writes files of a size until the disk has no room, and returns how to free it.
func fill(t *testing.T, disk string, size int) (free func()) {
	t.Helper()
	dir := filepath.Join(disk, "filler")
	check(t, os.Mkdir(dir, 0o700))
	for i := 0; ; i++ {
		err := os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), make([]byte, size), 0o600)
		if errors.Is(err, syscall.ENOSPC) {
			return func() { check(t, os.RemoveAll(dir)) }
		}
		check(t, err)
	}
}

func TestAWorkerWhoseDiskFailsTakesNoSessionsAndRecoversByItself(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	f := testenv.NewFleet(t)
	data := mountDisk(t, t.TempDir())
	sessions := mountDisk(t, filepath.Join(data, "sessions"))
	sick := f.StartWorker(worker.Options{Name: "sick", DataDir: data})
	warm := f.Session("warm", "shell")
	warm.Turn("echo kept > file")
	awaitPeers(t, sick, f.StartWorker(worker.Options{Name: "well"}))

	remount := func(flags uintptr) { check(t, syscall.Mount("", sessions, "", syscall.MS_REMOUNT|flags, "")) }
	for i, test := range []struct {
		fault string
		cause func() (mend func())
	}{
		{"its disk is full", func() func() { return fill(t, sessions, 1<<20) }},
		{"its disk is out of inodes", func() func() { return fill(t, sessions, 0) }},
		{"read-only file system", func() func() {
			remount(syscall.MS_RDONLY)
			return func() { remount(0) }
		}},
	} {
		mend := test.cause()
		// These come before the worker has had time to notice.
		for n := range 4 {
			s := f.Session(fmt.Sprint("s", i, "-", n), "shell")
			equal(t, s.Turn("echo ran > file; cat file"), "ran\n")
		}
		awaitFault(t, f, sick, test.fault)
		if i == 0 {
			warm.Await(schema.EventSessionReleased)
			equal(t, warm.Turn("cat file"), "kept\n")
			equal(t, claimants(warm), "sick well")
		}
		mend()
		awaitFault(t, f, sick, "")
	}
}

func TestASessionThatIsTooLargeForOneDiskRunsOnAnother(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	f := testenv.NewFleet(t)
	first := f.StartWorker(worker.Options{Name: "first"})
	s := f.Session("s", "shell")
	s.Turn("head -c 10M /dev/zero | tr '\\0' x > large")
	first.Drain()
	testenv.Receive(t, first.Done)

	// The large worker is busy, so the session goes to the small one first.
	large := f.StartWorker(worker.Options{Name: "large"})
	f.Session("busy", "puppet").Say("hello")
	f.Puppet.Started()
	small := f.StartWorker(worker.Options{Name: "small", DataDir: mountDisk(t, t.TempDir())})
	awaitPeers(t, large, small)
	equal(t, s.Turn("wc -c < large"), "10485760\n")
	equal(t, claimants(s), "first small large")
	awaitFault(t, f, small, "")
}

func TestASessionStaysWithItsUnsavedFilesOnAFullWorkerAndCanFreeTheDisk(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	f := testenv.NewFleet(t)
	full := f.StartWorker(worker.Options{Name: "full", DataDir: mountDisk(t, t.TempDir()), MaxFiles: 1 << 20})
	s := f.Session("s", "shell")
	s.Fails(s.Say("echo precious > work; cat /dev/zero > hog"), schema.CodeCheckpointFailed)
	awaitFault(t, f, full, "its disk is full")
	awaitPeers(t, full, f.StartWorker(worker.Options{Name: "well"}))
	s.Result(s.Send(&schema.Stop{}))

	equal(t, s.Turn("rm hog; cat work"), "precious\n")
	equal(t, claimants(s), "full")
	awaitFault(t, f, full, "")
}

func TestAWorkerWhoseDiskIsFullOfIdleSessionsFilesFreesIt(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	f := testenv.NewFleet(t)
	w := f.StartWorker(worker.Options{DataDir: mountDisk(t, t.TempDir())})
	hog := f.Session("hog", "shell")
	hog.Turn("echo kept > file; mkdir -p ~/.cache; head -c 7900K /dev/zero > ~/.cache/large")
	equal(t, f.Session("next", "shell").Turn("head -c 4M /dev/zero > ~/large && echo fits"), "fits\n")
	awaitFault(t, f, w, "")
	equal(t, hog.Turn("cat file"), "kept\n")
}
