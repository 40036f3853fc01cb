package testenv

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// Sleeper is a sleep command by which a test knows its own processes, in any sandbox.
type Sleeper string

// NewSleeper returns a command that no other test runs.
func NewSleeper() Sleeper { return Sleeper(fmt.Sprint("sleep ", 100_000_000+rand.N(900_000_000))) }

// Alive counts the processes that run it.
func (s Sleeper) Alive() int { return len(s.PIDs()) }

// PIDs lists them, by their names in /proc.
func (s Sleeper) PIDs() (pids []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); string(line) == "sleep\x00"+string(s[len("sleep "):])+"\x00" {
			pids = append(pids, filepath.Base(filepath.Dir(path)))
		}
	}
	return pids
}

// Await waits until that many processes run it.
func (s Sleeper) Await(t testing.TB, want int) {
	t.Helper()
	Eventually(t, func() error {
		if got := s.Alive(); got != want {
			return fmt.Errorf("%d processes run %q, want %d", got, s, want)
		}
		return nil
	})
}
