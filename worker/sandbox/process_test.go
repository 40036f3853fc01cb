package sandbox_test

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/worker/sandbox"
)

func TestProcessHasStreamsAndAnExitCode(t *testing.T) {
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		const argument = "it's \xff\n"
		process, err := start(t, policy).Run(sandbox.Command{Args: []string{"sh", "-c", `cat; printf %s "$0" >&2; exit 7`, argument}})
		must(t, err)
		defer process.Close()
		must(t, process.Stdout.SetReadDeadline(time.Now()))
		if _, err := process.Stdout.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a read past its deadline gave %v", err)
		}
		must(t, process.Stdout.SetReadDeadline(time.Time{}))
		_, err = process.Stdin.WriteString("in")
		must(t, errors.Join(err, process.Stdin.Close()))
		stdout, _ := io.ReadAll(process.Stdout)
		stderr, _ := io.ReadAll(process.Stderr)
		if string(stdout) != "in" || string(stderr) != argument || process.ExitCode() != 7 {
			t.Errorf("got %q, %q and code %d", stdout, stderr, process.ExitCode())
		}
	})
}

func TestBadCommandsAreRefusedAndTheSandboxLivesOn(t *testing.T) {
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		s := start(t, policy)
		for want, command := range map[string]sandbox.Command{
			"no program":      {},
			"no no-such-tool": {Args: []string{"no-such-tool"}},
			"no such file":    {Args: []string{"true"}, Dir: "missing"},
			"NAME=value":      {Args: []string{"true"}, Env: []string{"oops"}},
			"too long":        {Args: []string{"true", strings.Repeat("x", 4<<20)}},
		} {
			if _, err := s.Run(command); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		expect(t, s, "echo alive", "alive")
	})
}

func TestPTYIsTheControllingTerminal(t *testing.T) {
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		process, err := start(t, policy).Run(sandbox.Command{
			Args: []string{"sh", "-c", "stty size </dev/tty; exec sleep 999"}, PTY: &sandbox.Size{Rows: 33, Cols: 99},
		})
		must(t, err)
		defer process.Close()
		must(t, process.Stdout.SetReadDeadline(time.Now().Add(patience)))
		awaitLine(t, process.Stdout, "33 99")
		_, err = process.Stdin.WriteString("\x03")
		must(t, err)
		await(t, process.Done())
		if process.Status().Signal() != syscall.SIGINT {
			t.Errorf("Ctrl-C gave exit code %d", process.ExitCode())
		}
	})
}

func TestAReaderThatMissesItsDeadlineStillGetsWhatWasWrittenBeforeIt(t *testing.T) {
	pty, err := start(t, newPolicy(t, false)).OpenPTY(sandbox.Size{Rows: 24, Cols: 80})
	must(t, err)
	defer pty.Master.Close()
	defer pty.Slave.Close()
	_, err = pty.Slave.WriteString("last words")
	must(t, err)
	must(t, pty.Master.SetReadDeadline(time.Unix(1, 0)))
	var got string
	if sandbox.ReadPTY(pty.Master, make([]byte, 4), func(data []byte) { got += string(data) }); got != "last words" {
		t.Errorf("got %q", got)
	}
}

func TestProcessesAreListedParentsFirstAndSignalled(t *testing.T) {
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		s := start(t, policy)
		parent := spawn(t, s, "sleep 999 & echo ready; wait $!; echo $?; read")
		awaitLine(t, parent.Stdout, "ready")
		list, err := s.Processes()
		must(t, err)
		if len(list) != 2 || list[0].PID != parent.PID || list[1].Parent != parent.PID {
			t.Fatalf("got %+v for process %d and its child", list, parent.PID)
		}
		reused := list[0]
		reused.Started++
		must(t, s.Signal([]sandbox.ProcessInfo{reused}, syscall.SIGKILL))
		must(t, s.Signal(list[1:], syscall.SIGTERM))
		awaitLine(t, parent.Stdout, "143")
		must(t, parent.Signal(syscall.SIGUSR1))
		if code := parent.ExitCode(); code != 128+int(syscall.SIGUSR1) {
			t.Errorf("exit code %d", code)
		}
		if list, err = s.Processes(); err != nil || len(list) != 0 {
			t.Errorf("left: %+v, %v", list, err)
		}
	})
}

func TestListenerIsReachedFromInside(t *testing.T) {
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		s := start(t, policy)
		listener, err := s.Listen()
		must(t, err)
		defer listener.Close()
		must(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(patience)))
		spawn(t, s, "echo hello >/dev/tcp/"+strings.Replace(listener.Addr().String(), ":", "/", 1))
		conn, err := listener.Accept()
		must(t, err)
		defer conn.Close()
		awaitLine(t, conn, "hello")
	})
}

func TestAPortInsideIsReachedFromOutside(t *testing.T) {
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		s := start(t, policy)
		listener, err := s.Listen()
		must(t, err)
		defer listener.Close()
		dialled, err := s.Dial(listener.Addr().(*net.TCPAddr).AddrPort().Port())
		must(t, err)
		defer dialled.Close()
		accepted, err := listener.Accept()
		must(t, err)
		defer accepted.Close()
		_, err = io.WriteString(accepted, "hello\n")
		must(t, err)
		must(t, dialled.SetDeadline(time.Now().Add(patience)))
		awaitLine(t, dialled, "hello")
	})
}

func TestOnlyAllowedVariablesGetIn(t *testing.T) {
	t.Setenv("CANARY", "xyz")
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		policy.Env = []string{"A=1", "B=1", "C=1", "A=2", "TERM=mine"}
		s := start(t, policy)
		s.Setenv("B", "3")
		process, err := s.Run(sandbox.Command{Args: []string{"env"}, Env: []string{"C=4"}})
		must(t, err)
		defer process.Close()
		text, err := io.ReadAll(process.Stdout)
		must(t, err)
		base := []string{"PATH", "TMPDIR", "USER", "LOGNAME", "LANG", "SHELL", "PWD"}
		got := slices.DeleteFunc(strings.Split(strings.TrimSpace(string(text)), "\n"), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return slices.Contains(base, name)
		})
		if want := []string{"HOME=" + s.Home(), "TERM=mine", "A=2", "B=3", "C=4"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestNoDescriptorTerminalOrIgnoredSignalIsInherited(t *testing.T) {
	// Unlike Go's own, this descriptor is not closed on exec.
	leaky, err := syscall.Open(os.DevNull, syscall.O_RDONLY, 0)
	must(t, err)
	defer syscall.Close(leaky)
	must(t, syscall.Dup2(leaky, 200))
	defer syscall.Close(200)
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		policy.Deadline = newDeadline(t, time.Hour)
		s := start(t, policy)
		expect(t, s, "for fd in {0..255}; do [ -e /dev/fd/$fd ] && echo $fd; done", "0\n1\n2")
		expect(t, s, "(: </dev/tty) 2>/dev/null || echo none; trap", "none")
	})
}

func TestUnisolatedProcessesSeeTheHostWithTheirOwnHome(t *testing.T) {
	policy := newPolicy(t, false)
	outside := filepath.Join(tempDir(t), "file")
	write(t, outside, "seen")
	s := start(t, policy)
	expect(t, s, `echo "$HOME $PWD $PATH"; cat `+outside, policy.Home+" "+policy.Workspace+" "+os.Getenv("PATH")+"\nseen")
	temp := output(t, s, `touch "$TMPDIR/file" && echo "$TMPDIR"`)
	must(t, s.Close())
	if _, err := os.Stat(temp); !errors.Is(err, os.ErrNotExist) || !filepath.IsAbs(temp) {
		t.Errorf("the temporary folder %q is left: %v", temp, err)
	}
}

func TestHostileFilesNeitherBlockNorLeadOut(t *testing.T) {
	policy := newPolicy(t, false)
	outside := filepath.Join(tempDir(t), "file")
	write(t, outside, "outside")
	s := start(t, policy)
	expect(t, s, "cd; mkfifo fifo; ln -s "+outside+" link; head -c 99 /dev/zero >large", "")
	for _, name := range []string{"fifo", "link", "large"} {
		if data, err := sandbox.ReadFile(s.HomeFiles(), name, 10); err == nil {
			t.Errorf("read %q from %s", data, name)
		}
		must(t, sandbox.WriteFile(s.HomeFiles(), name, []byte("new")))
		if data, err := sandbox.ReadFile(s.HomeFiles(), name, 3); string(data) != "new" {
			t.Errorf("%s holds %q, %v", name, data, err)
		}
	}
	expect(t, s, "ls ~; cat "+outside, "fifo\nlarge\nlink\noutside")
}

func newDeadline(t *testing.T, left time.Duration) *sandbox.Deadline {
	t.Helper()
	deadline, err := sandbox.NewDeadline(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, deadline.Close()) })
	must(t, deadline.Extend(time.Now().Add(left)))
	return deadline
}
