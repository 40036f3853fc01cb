package config

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"
)

const (
	maxSecretSize = 64 << 10
	keyLifetime   = 5 * time.Minute
	// failureLifetime lets those who waited for a run share its failure.
	failureLifetime = 2 * time.Second
	keyCommandLimit = 30 * time.Second
)

// cleanSecret trims what editors and echo add. Its errors are shown to callers,
// as are all in this file, so they hold neither the secret nor a path.
func cleanSecret(source, text string) (string, error) {
	secret := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case secret == "":
		return "", fmt.Errorf("the worker's %s gave no key", source)
	case len(text) > maxSecretSize || strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r >= unicode.MaxASCII }):
		return "", fmt.Errorf("the worker's %s must give the key alone, as one line of ASCII", source)
	}
	return secret, nil
}

func keyFile(source, path string) func() (string, error) {
	return func() (string, error) {
		text, err := readLimited(openPath, path)
		if err != nil {
			return "", fmt.Errorf("the worker's %s cannot be read: %w", source, cause(err))
		}
		return cleanSecret(source, string(text))
	}
}

// keyCommand runs a program for a key, and remembers what it gave.
type keyCommand struct {
	source  string
	command []string
	dir     string
	limit   time.Duration

	mu      sync.Mutex
	key     string
	err     error
	expires time.Time
}

func newKeyCommand(source string, command []string, dir string) *keyCommand {
	return &keyCommand{source: source, command: command, dir: dir, limit: keyCommandLimit}
}

func (k *keyCommand) secret() (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Now().Before(k.expires) {
		return k.key, k.err
	}
	lifetime := keyLifetime
	if k.key, k.err = k.run(); k.err != nil {
		lifetime = failureLifetime
	}
	// The wall clock goes on while the machine sleeps, as a token's age does.
	k.expires = time.Now().Add(lifetime).Round(0)
	return k.key, k.err
}

func (k *keyCommand) run() (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), k.limit)
	defer cancel()
	var output cappedText
	cmd := exec.CommandContext(ctx, k.command[0], k.command[1:]...)
	cmd.Dir, cmd.Stdout = k.dir, &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A credential helper may leave a daemon that holds the pipe open.
	cmd.WaitDelay = time.Second
	switch err := cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return cleanSecret(k.source, string(output))
	case ctx.Err() != nil:
		return "", fmt.Errorf("the worker's %s took over %s", k.source, k.limit)
	default:
		return "", fmt.Errorf("the worker's %s failed: %w", k.source, cause(err))
	}
}

// cappedText keeps one byte more than a secret can have.
type cappedText []byte

func (c *cappedText) Write(p []byte) (int, error) {
	*c = append(*c, p[:min(len(p), maxSecretSize+1-len(*c))]...)
	return len(p), nil
}
