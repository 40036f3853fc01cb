package sandbox_test

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/testenv/programs"
	"github.com/drover/drover/worker/sandbox"
)

const patience = 30 * time.Second

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tempDir(t *testing.T) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return dir
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func newPolicy(t *testing.T, isolated bool) sandbox.Policy {
	t.Helper()
	if isolated {
		programs.Bubblewrap(t)
	}
	return sandbox.Policy{Isolated: isolated, Home: tempDir(t), Workspace: tempDir(t), KillGrace: 200 * time.Millisecond}
}

func bothModes(t *testing.T, test func(*testing.T, sandbox.Policy)) {
	t.Run("isolated", func(t *testing.T) { test(t, newPolicy(t, true)) })
	t.Run("none", func(t *testing.T) { test(t, newPolicy(t, false)) })
}

func start(t *testing.T, policy sandbox.Policy) *sandbox.Sandbox {
	t.Helper()
	s, err := sandbox.Start(t.Context(), policy)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func spawn(t *testing.T, s *sandbox.Sandbox, script string) *sandbox.Process {
	t.Helper()
	process, err := s.Run(sandbox.Command{Args: []string{"bash", "-c", "exec 2>&1\n" + script}})
	must(t, err)
	t.Cleanup(process.Close)
	must(t, process.Stdout.SetReadDeadline(time.Now().Add(patience)))
	return process
}

// output runs a script to its end.
func output(t *testing.T, s *sandbox.Sandbox, script string) string {
	t.Helper()
	process := spawn(t, s, script)
	defer process.Close()
	text, err := io.ReadAll(process.Stdout)
	must(t, err)
	await(t, process.Done())
	return strings.TrimSpace(string(text))
}

func expect(t *testing.T, s *sandbox.Sandbox, script, want string) {
	t.Helper()
	if got := output(t, s, script); got != want {
		t.Errorf("%s\ngot  %q\nwant %q", script, got, want)
	}
}

func awaitLine(t *testing.T, from io.Reader, want string) {
	t.Helper()
	if line, err := bufio.NewReader(from).ReadString('\n'); strings.TrimSpace(line) != want {
		t.Fatalf("got %q, %v, want %q", line, err, want)
	}
}

func await(t *testing.T, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		t.Fatal("still running")
	}
}
