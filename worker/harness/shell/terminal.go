package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/drover/drover/worker/sandbox"
)

const (
	// linger is how long an ended script's terminal is still read while other
	// processes hold it, as the tee of exec > >(tee log) does for a moment.
	linger = 50 * time.Millisecond
	// terminalBuffer is more than a kernel keeps of a terminal's unread output.
	terminalBuffer = 256 << 10
)

var (
	terminalSize = sandbox.Size{Rows: 50, Cols: 200}
	longAgo      = time.Unix(1, 0)
	readBuffers  = sync.Pool{New: func() any { return new([16 << 10]byte) }}
)

// terminal is where one script writes.
type terminal struct {
	*sandbox.PTY
	texts chan string
}

// openTerminal collects a script's output until finish. After that it discards
// what the script's background processes write, until the last has let go.
func (a *agent) openTerminal(delta func(offset int, text string)) (*terminal, error) {
	pty, err := a.Sandbox.OpenPTY(terminalSize)
	if err != nil {
		return nil, err
	}
	if _, err := term.MakeRaw(int(pty.Slave.Fd())); err != nil {
		pty.Master.Close()
		pty.Slave.Close()
		return nil, fmt.Errorf("set up a terminal: %w", err)
	}
	t := &terminal{PTY: pty, texts: make(chan string, 1)}
	a.goroutines.Go(func() {
		defer t.Master.Close()
		text := &transcript{delta: delta}
		held := t.collect(text)
		t.texts <- text.finish()
		if held {
			_ = t.Master.SetReadDeadline(time.Time{})
			defer context.AfterFunc(a.life, func() { _ = t.Master.SetReadDeadline(longAgo) })()
			_, _ = io.Copy(io.Discard, t.Master)
		}
	})
	return t, nil
}

// collect reads until no process holds the terminal or, if one still does, until
// the deadline that finish sets.
func (t *terminal) collect(text *transcript) (held bool) {
	buffer := readBuffers.Get().(*[16 << 10]byte)
	defer readBuffers.Put(buffer)
	for {
		n, err := t.Master.Read(buffer[:])
		text.write(buffer[:n])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			return false
		}
	}
	// On a busy machine the time can be up with the script's own output unread.
	if conn, err := t.Master.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			for left := terminalBuffer; left > 0; {
				n, _ := syscall.Read(int(fd), buffer[:])
				if n <= 0 {
					return
				}
				text.write(buffer[:n])
				left -= n
			}
		})
	}
	return true
}

// finish returns all that the script, which has ended, wrote.
func (t *terminal) finish() string {
	_ = t.Master.SetReadDeadline(time.Now().Add(linger))
	t.Slave.Close()
	return <-t.texts
}
