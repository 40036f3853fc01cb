package sandbox_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/testenv/programs"
	"github.com/drover/drover/worker/sandbox"
)

func pause(t *testing.T, s *sandbox.Sandbox) (resume func()) {
	t.Helper()
	resume, err := s.Pause(t.Context())
	must(t, err)
	t.Cleanup(resume)
	return resume
}

func python(t *testing.T, s *sandbox.Sandbox, program string) *sandbox.Process {
	t.Helper()
	programs.Need(t, "python3")
	return spawn(t, s, "exec python3 -u -c '"+program+"'")
}

func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

func awaitGrowth(t *testing.T, path string) {
	t.Helper()
	for size, start := sizeOf(path), time.Now(); sizeOf(path) == size; time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("nothing writes to %s", path)
		}
	}
}

// holdsStill pauses a few times, and checks that the workspace's files grow only in between.
func holdsStill(t *testing.T, s *sandbox.Sandbox, policy sandbox.Policy, names ...string) {
	t.Helper()
	sizes := func() (all []int64) {
		for _, name := range names {
			all = append(all, sizeOf(filepath.Join(policy.Workspace, name)))
		}
		return all
	}
	for range 3 {
		for _, name := range names {
			awaitGrowth(t, filepath.Join(policy.Workspace, name))
		}
		resume := pause(t, s)
		before := sizes()
		time.Sleep(30 * time.Millisecond)
		if after := sizes(); !slices.Equal(before, after) {
			t.Fatalf("during a pause the sizes of %q went from %v to %v", names, before, after)
		}
		resume()
	}
}

func TestAPauseStopsEveryProcess(t *testing.T) {
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		s := start(t, policy)
		nest, err := s.Nest(t.Context())
		must(t, err)
		t.Cleanup(func() { must(t, nest.Close()) })
		spawn(t, s, `while :; do (sh -c 'echo >> forking'; sleep 0.002); done`)
		spawn(t, s, `(setsid sh -c 'while sleep 0.002; do echo >> daemon; done' &)`)
		spawn(t, s, `echo 'sleep 0.002; echo >> relay; sh relay.sh &' > relay.sh; sh relay.sh`)
		spawn(t, nest, `while sleep 0.002; do echo >> nested; done`)
		holdsStill(t, s, policy, "forking", "daemon", "relay", "nested")
	})
}

func TestAPauseCopesWithAParentThatWaitsInVfork(t *testing.T) {
	policy := newPolicy(t, true)
	s := start(t, policy)
	// The child of posix_spawn waits for the FIFO before its exec. Calls by ctypes let the other thread run.
	process := python(t, s, `
import ctypes, os, threading, time
def count():
    while True:
        with open("thread", "a") as f: f.write("x")
        time.sleep(0.002)
os.mkfifo("fifo")
libc, actions = ctypes.CDLL(None), ctypes.create_string_buffer(256)
libc.posix_spawn_file_actions_init(actions)
libc.posix_spawn_file_actions_addopen(actions, 0, b"fifo", os.O_RDONLY, 0)
threading.Thread(target=count, daemon=True).start()
print(libc.posix_spawn(None, b"/bin/true", actions, None, (ctypes.c_char_p * 2)(b"true", None), None))`)
	holdsStill(t, s, policy, "thread")
	expect(t, s, ": > fifo", "")
	awaitLine(t, process.Stdout, "0")
}

// interactiveShell is a bash on a terminal.
type interactiveShell struct {
	t       *testing.T
	process *sandbox.Process
	lines   *bufio.Reader
}

func startShell(t *testing.T, s *sandbox.Sandbox) interactiveShell {
	process, err := s.Run(sandbox.Command{
		Args: []string{"bash", "--norc", "--noediting", "-i"}, PTY: &sandbox.Size{Rows: 24, Cols: 200},
	})
	must(t, err)
	t.Cleanup(process.Close)
	must(t, process.Stdout.SetReadDeadline(time.Now().Add(patience)))
	return interactiveShell{t, process, bufio.NewReader(process.Stdout)}
}

func (s interactiveShell) press(keys string) {
	s.t.Helper()
	_, err := io.WriteString(s.process.Stdin, keys)
	must(s.t, err)
}

// until returns what is shown up to the line that holds a text.
func (s interactiveShell) until(text string) (shown string) {
	s.t.Helper()
	for !strings.Contains(shown, text) {
		line, err := s.lines.ReadString('\n')
		shown += line
		if err != nil {
			s.t.Fatalf("waiting for %q after %q: %v", text, shown, err)
		}
	}
	return shown
}

func TestAPauseDoesNotDisturbAShellOrItsJobs(t *testing.T) {
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		s := start(t, policy)
		bash := startShell(t, s)
		bash.press("sh -c 'echo first $((1+1)); exec sleep 1000'\n")
		bash.until("first 2")
		// This Ctrl-Z comes during a pause, and must not be lost.
		resume := pause(t, s)
		bash.press("\x1a\n")
		bash.until("^Z")
		resume()
		bash.until("Stopped")

		bash.press("sh -c 'echo second $((1+1)); read word; echo got $word'; echo status $((100+$?))\n")
		bash.until("second 2")
		for range 15 {
			pause(t, s)()
		}
		bash.press("it\n")
		if shown := bash.until("status 1"); !strings.Contains(shown, "got it") || !strings.Contains(shown, "status 100") {
			t.Errorf("the foreground command was disturbed:\n%s", shown)
		}
		bash.press("echo state $((1+1)) $(cut -d' ' -f3 /proc/$(jobs -p %1)/stat)\n")
		if shown := bash.until("state 2"); !strings.Contains(shown, "state 2 T") {
			t.Errorf("the job that was stopped runs again:\n%s", shown)
		}
	})
}

func TestAProcessStartsOnlyAfterThePause(t *testing.T) {
	s := start(t, newPolicy(t, false))
	resume := pause(t, s)
	started := make(chan struct{})
	go func() {
		defer close(started)
		if process, err := s.Run(sandbox.Command{Args: []string{"true"}}); err == nil {
			process.Close()
		}
	}()
	waiting, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if _, err := s.Pause(waiting); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a second pause gave %v", err)
	}
	select {
	case <-started:
		t.Fatal("a process started during the pause")
	default:
	}
	resume()
	await(t, started)
}

func TestAPausedSandboxEndsAsUsual(t *testing.T) {
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		policy.KillGrace = patience
		for name, wantCode := range map[string]int{"close": 7, "kill": 128 + int(syscall.SIGKILL)} {
			s := start(t, policy)
			process := spawn(t, s, "trap 'exit 7' TERM; echo ready; while :; do read -t 0.05; done")
			awaitLine(t, process.Stdout, "ready")
			resume := pause(t, s)
			if name == "kill" {
				s.Kill()
			}
			must(t, s.Close())
			if code := process.ExitCode(); code != wantCode {
				t.Errorf("after %s the exit code is %d, want %d", name, code, wantCode)
			}
			resume()
			pause(t, s)()
		}
	})
}

func TestWritesListsFilesThatAreOpenOrMappedForWriting(t *testing.T) {
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		wanted := map[string]bool{"open": true, "mapped": true, "read": false, "private": false, "closed": false}
		for name := range wanted {
			write(t, filepath.Join(policy.Workspace, name), "text")
		}
		s := start(t, policy)
		process := python(t, s, `
import mmap, os, sys
held = [open("open", "a"), open("read")]
open("closed", "a").close()
for name, flags in ("mapped", mmap.MAP_SHARED), ("private", mmap.MAP_PRIVATE):
    fd = os.open(name, os.O_RDWR)
    held.append(mmap.mmap(fd, 0, flags))
    os.closerange(fd, fd + 2)
print("ready")
sys.stdin.read()`)
		awaitLine(t, process.Stdout, "ready")
		writes, err := s.Writes(t.Context())
		must(t, err)
		for name, want := range wanted {
			var stat syscall.Stat_t
			must(t, syscall.Stat(filepath.Join(policy.Workspace, name), &stat))
			if got := slices.Contains(writes.Inodes, stat.Ino); got != want {
				t.Errorf("%q is listed: %v", name, got)
			}
		}
		if writes.Hidden || writes.Unsettled {
			t.Errorf("the list is not whole: %+v", writes)
		}
	})
}
