package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/programs"
)

// pane is a person's terminal: a tmux server of its own, with a shell in it.
type pane struct {
	user
	socket string
}

func (u user) openPane(cols, rows int) pane {
	u.t.Helper()
	folder, err := os.MkdirTemp("", "tmux") // a test's own folder is too long for a socket
	check(u.t, err)
	u.t.Cleanup(func() { os.RemoveAll(folder) })
	p := pane{u.with("LANG=C.UTF-8", "PS1=own> ", "HISTFILE=", "PATH="+u.linkPrograms(testenv.Binary(u.t))+":/usr/bin:/bin"), filepath.Join(folder, "socket")}
	p.program(programs.Need(u.t, "tmux"), "-S", p.socket, "-f", p.write("tmux.conf", "set -g status off"), "-D").start()
	testenv.Eventually(u.t, func() error {
		_, err := os.Stat(p.socket)
		return err
	})
	p.tmux("new-session", "-d", "-x", strconv.Itoa(cols), "-y", strconv.Itoa(rows), "bash", "--norc")
	return p.shows("own>")
}

func (p pane) tmux(args ...string) string {
	p.t.Helper()
	client := p.program("tmux", append([]string{"-S", p.socket}, args...)...)
	if err := client.Run(); err != nil {
		p.t.Fatalf("%v: %s", err, client)
	}
	return strings.TrimRight(client.stdout.String(), "\n")
}

func (p pane) press(keys ...string) pane {
	p.t.Helper()
	p.tmux(append([]string{"send-keys"}, keys...)...)
	return p
}

func (p pane) enter(line string) pane {
	p.t.Helper()
	return p.press("-l", line+"\r")
}

// run starts drover. Its end shows its status, and whether it left the line settings as they were.
func (p pane) run(args string) pane {
	p.t.Helper()
	script := p.write(filepath.Base(filepath.Dir(p.socket)), `clear; before=$(stty -g); echo earlier output
		sh -c 'echo $$ > "$0.pid"; exec drover "$@"' "$0" "$@"
		echo "status $? with $([ "$before" = "$(stty -g)" ] && echo the same || echo other) settings"`)
	return p.enter("bash " + script + " " + args)
}

func (p pane) signal(signal syscall.Signal) pane {
	p.t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(p.read(filepath.Base(filepath.Dir(p.socket)) + ".pid")))
	check(p.t, err)
	check(p.t, syscall.Kill(pid, signal))
	return p
}

// ends waits for what run has started, which must leave the terminal as it found it.
func (p pane) ends(status int) pane {
	p.t.Helper()
	p.shows(fmt.Sprintf("status %d with the same settings", status), "own>")
	const modes = "#{alternate_on}#{mouse_any_flag}#{keypad_flag}#{keypad_cursor_flag}#{scroll_region_upper} #{cursor_flag}#{wrap_flag}"
	if got := p.tmux("display-message", "-p", modes); got != "00000 11" {
		p.t.Fatalf("%s is %s", modes, got)
	}
	return p
}

func (p pane) resize(cols, rows int) pane {
	p.t.Helper()
	p.tmux("resize-window", "-x", strconv.Itoa(cols), "-y", strconv.Itoa(rows))
	return p
}

func (p pane) text() string { return p.tmux("capture-pane", "-p") }

// shows waits for the texts, in order.
func (p pane) shows(texts ...string) pane {
	p.t.Helper()
	testenv.Eventually(p.t, func() error {
		screen := p.text()
		rest := screen
		for _, text := range texts {
			var found bool
			if _, rest, found = strings.Cut(rest, text); !found {
				return fmt.Errorf("%q is missing or out of order:\n%s", text, screen)
			}
		}
		return nil
	})
	return p
}

// picture is the text with its colours, and the cursor.
func (p pane) picture() string {
	return p.tmux("capture-pane", "-p", "-e", ";", "display-message", "-p", "#{cursor_x},#{cursor_y}")
}

func alike(t *testing.T, got, want func() string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if got, want := got(), want(); got != want {
			return fmt.Errorf("got\n%s\nwant\n%s\n%[1]q\n%[2]q", got, want)
		}
		return nil
	})
}
