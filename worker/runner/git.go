package runner

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/drover/drover/worker/sandbox"
)

const maxGitComplaint = 2 << 10

// runGit runs a script of git commands. They never run outside a sandbox, since a
// repository can make git run anything. Unless read fails, an error is what they
// wrote to standard error.
func runGit(box *sandbox.Sandbox, script string, args []string, read func(stdout io.Reader) error) error {
	process, err := box.Run(sandbox.Command{
		Args: append([]string{"sh", "-ec", script, "sh"}, args...),
		Env:  []string{"GIT_TERMINAL_PROMPT=0"},
	})
	if err != nil {
		return err
	}
	var complaint []byte
	var listening sync.WaitGroup
	defer listening.Wait()
	defer process.Close()
	process.Stdin.Close()
	listening.Go(func() {
		// These end with the pipe.
		complaint, _ = io.ReadAll(io.LimitReader(process.Stderr, maxGitComplaint))
		_, _ = io.Copy(io.Discard, process.Stderr)
	})
	if err := read(process.Stdout); err != nil || process.ExitCode() == 0 {
		return err
	}
	if listening.Wait(); len(complaint) == 0 {
		return fmt.Errorf("git ended with status %d", process.ExitCode())
	}
	return errors.New(strings.TrimSpace(string(complaint)))
}
