package testenv

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/testenv/programs"
)

// ProcessOptions describe a WorkerProcess.
type ProcessOptions struct {
	Name string
	Bus  bus.Options
	// Binary defaults to one built from this tree.
	Binary string
	// Config is its YAML. The default offers shell.
	Config string
	// Args are further flags.
	Args []string
	// Env adds to its environment, or replaces a variable.
	Env []string
	// DiskSize, unless it is 0, puts its data folder on a disk of so many bytes that only it sees.
	DiskSize int64
}

// WorkerProcess is a real `drover worker`, which can be ended and started again.
// Its data folder and its log are among the test's artifacts.
type WorkerProcess struct {
	Name    string
	DataDir string

	t       testing.TB
	args    []string
	env     []string
	disk    *smallDisk
	log     *os.File
	command *exec.Cmd
	ready   chan struct{}
	exited  chan struct{}
}

// StartWorkerProcess runs a worker until the test ends, and waits until it is ready.
func StartWorkerProcess(t testing.TB, options ProcessOptions) *WorkerProcess {
	t.Helper()
	programs.Bubblewrap(t)
	if options.Binary == "" {
		options.Binary = Binary(t)
	}
	dir := artifactFolder(t, options.Name)
	config := filepath.Join(dir, "drover.yaml")
	if err := os.WriteFile(config, []byte(cmp.Or(options.Config, "agents: {shell: {}}")), 0o600); err != nil {
		t.Fatal(err)
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	w := &WorkerProcess{Name: options.Name, DataDir: filepath.Join(dir, "data"), t: t, env: options.Env, log: must(t, log, err)}
	w.args = append([]string{
		options.Binary, "worker", "--nats", options.Bus.URL, "--name", w.Name, "--data", w.DataDir, "--config", config,
	}, options.Args...)
	if options.DiskSize > 0 {
		w.disk = mountSmallDisk(t, w.DataDir, options.DiskSize)
		w.args = slices.Concat(w.disk.enter, w.args)
	}
	w.Start()
	t.Cleanup(func() {
		w.Kill()
		log.Close()
		AwaitProcesses(t, w.DataDir, 0)
		if t.Failed() {
			lines := slices.DeleteFunc(strings.Split(w.Log(), "\n"), func(line string) bool { return strings.HasPrefix(line, `{"level":"info"`) })
			if _, crash, crashed := strings.Cut(w.Log(), "\npanic: "); crashed {
				t.Logf("%s panicked: %.4000s", w.Name, crash)
			}
			t.Logf("the last warnings of %s:\n%s", w.Name, strings.Join(lines[max(0, len(lines)-15):], "\n"))
		}
	})
	Receive(t, w.Ready())
	return w
}

// Start runs a worker that has exited again, on its data folder. It does not wait.
func (w *WorkerProcess) Start() {
	w.t.Helper()
	command, ready, exited := exec.Command(w.args[0], w.args[1:]...), make(chan struct{}), make(chan struct{})
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Dir(w.DataDir), "DROVER_NETWORK=none"}, w.env...)
	command.Stderr = io.MultiWriter(w.log, &readyWatch{found: sync.OnceFunc(func() { close(ready) })})
	if err := command.Start(); err != nil {
		w.t.Fatal(err)
	}
	go func() {
		defer close(exited)
		_ = command.Wait() // ExitCode tells
	}()
	w.command, w.ready, w.exited = command, ready, exited
}

// readyWatch finds the log line with which a worker says that it is ready.
type readyWatch struct {
	found    func()
	lastLine []byte
}

func (r *readyWatch) Write(p []byte) (int, error) {
	text := slices.Concat(r.lastLine, p)
	if bytes.Contains(text, []byte(`"message":"ready"`)) {
		r.found()
	}
	r.lastLine = text[bytes.LastIndexByte(text, '\n')+1:]
	return len(p), nil
}

// PID is that of the process that was last started.
func (w *WorkerProcess) PID() int { return w.command.Process.Pid }

// Ready is closed once the process that was last started takes commands.
func (w *WorkerProcess) Ready() <-chan struct{} { return w.ready }

// Exited is closed once that process has ended.
func (w *WorkerProcess) Exited() <-chan struct{} { return w.exited }

// ExitCode waits for the process to end. It is -1 after a signal.
func (w *WorkerProcess) ExitCode() int {
	<-w.exited
	return w.command.ProcessState.ExitCode()
}

// Signal goes to the worker alone, not to its sandboxes.
func (w *WorkerProcess) Signal(signal syscall.Signal) {
	_ = w.command.Process.Signal(signal) // it may have exited
}

// Kill is kill -9.
func (w *WorkerProcess) Kill() {
	w.Signal(syscall.SIGKILL)
	<-w.exited
}

// Wipe is the loss of the machine: Kill, and the data folder is gone.
func (w *WorkerProcess) Wipe() {
	w.t.Helper()
	w.Kill()
	// Its sandboxes can write for a moment more.
	Eventually(w.t, func() error {
		if w.disk != nil {
			return w.disk.empty()
		}
		return os.RemoveAll(w.DataDir)
	})
}

// Log is all that the worker has logged, over all its starts.
func (w *WorkerProcess) Log() string {
	text, err := os.ReadFile(w.log.Name())
	return string(must(w.t, text, err))
}

// Processes returns the command lines of this machine's processes that have the
// marker in theirs. A sandbox's bubblewrap names the worker's data folder, and
// outlives all that is inside.
func Processes(marker string) (lines []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		data, _ := os.ReadFile(path) // the process may have ended
		if line := strings.ReplaceAll(string(data), "\x00", " "); strings.Contains(line, marker) {
			lines = append(lines, line)
		}
	}
	return lines
}

// AwaitProcesses waits until so many processes have the marker.
func AwaitProcesses(t testing.TB, marker string, want int) {
	t.Helper()
	Eventually(t, func() error {
		if lines := Processes(marker); len(lines) != want {
			return fmt.Errorf("%d processes have %q, want %d: %.200q", len(lines), marker, want, lines)
		}
		return nil
	})
}
