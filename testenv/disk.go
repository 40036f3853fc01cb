package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/testenv/programs"
)

// smallDisk is a tmpfs in a mount namespace of its own, so the machine never sees it. A
// process holds the namespace until the test ends, so the files outlast a worker.
type smallDisk struct {
	// enter is the start of a command that runs in the namespace.
	enter []string
	// path leads to the disk from outside the namespace.
	path string
}

func mountSmallDisk(t testing.TB, dir string, size int64) *smallDisk {
	t.Helper()
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	script := fmt.Sprintf(`mount -t tmpfs -o size=%d,mode=700 tmpfs "$0" && echo && exec cat`, size)
	holder := exec.Command(programs.Need(t, "unshare"), "--map-root-user", "--mount", "sh", "-c", script, dir)
	var complaint strings.Builder
	holder.Stderr = &complaint
	input, err := holder.StdinPipe()
	must(t, input, err)
	output, err := holder.StdoutPipe()
	must(t, output, err)
	must(t, holder, holder.Start())
	unmount := func() {
		input.Close()
		_ = holder.Wait() // it has said what went wrong
	}
	if _, err := output.Read(make([]byte, 1)); err != nil {
		unmount()
		t.Fatalf("cannot mount a small disk: %s", &complaint)
	}
	t.Cleanup(unmount)
	pid := fmt.Sprint(holder.Process.Pid)
	return &smallDisk{
		enter: []string{programs.Need(t, "nsenter"), "--target", pid, "--user", "--mount", "--preserve-credentials"},
		path:  filepath.Join("/proc", pid, "root", dir),
	}
}

func (d *smallDisk) empty() error {
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.path, entry.Name())))
	}
	return err
}

// FillDisk keeps the disk of a worker with a DiskSize full, until the result is called.
func (w *WorkerProcess) FillDisk() (free func()) {
	w.t.Helper()
	filler, err := os.CreateTemp(w.disk.path, "filler")
	must(w.t, filler, err)
	// With no name, it is nothing that the worker could clean up.
	must(w.t, filler, os.Remove(filler.Name()))
	zeros, stop := make([]byte, 1<<20), make(chan struct{})
	topUp := func() {
		var err error
		for err == nil {
			_, err = filler.Write(zeros)
		}
		if !errors.Is(err, syscall.ENOSPC) {
			w.t.Errorf("fill the disk of %s: %v", w.Name, err)
		}
	}
	topUp()
	var filling sync.WaitGroup
	filling.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); ; topUp() {
			select {
			case <-stop:
				return
			case <-tick:
			}
		}
	})
	free = sync.OnceFunc(func() {
		close(stop)
		filling.Wait()
		filler.Close()
	})
	w.t.Cleanup(free)
	return free
}
