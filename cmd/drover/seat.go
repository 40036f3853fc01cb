package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/terminal"
)

const (
	// maxUnsentReads bounds the reads of the keyboard that wait, and so a paste.
	maxUnsentReads = 1024
	// lastKeys is how long what was typed before the detach key may take.
	lastKeys = 3 * time.Second
)

// seat is the person's own terminal, in raw mode.
type seat struct {
	link      *link
	detachKey controlKey
	restore   func()
	// keys is closed by the detach key.
	keys    chan string
	resized chan os.Signal

	mu sync.Mutex
	// window is nil until there is something to show, and once the seat is left.
	window *terminal.Window
	left   bool
	// lastText is what the window showed as the seat was left.
	lastText string
	// shown is the size of the last screen.
	shown schema.Size
	// fading ends a passing notice.
	fading *time.Timer
}

func windowSize() (size schema.Size) {
	size.Cols, size.Rows, _ = term.GetSize(int(os.Stdout.Fd()))
	if size.Rows <= 0 || size.Cols <= 0 {
		return schema.Size{Rows: 24, Cols: 80} // a serial line has none
	}
	return size
}

// takeSeat ends the link if the person's terminal goes away. leave is due.
func takeSeat(l *link, detachKey controlKey) (*seat, error) {
	s := &seat{link: l, detachKey: detachKey, keys: make(chan string, maxUnsentReads), resized: make(chan os.Signal, 1)}
	signal.Notify(s.resized, syscall.SIGWINCH)
	quit, stop := signal.NotifyContext(l.ctx, syscall.SIGQUIT)
	input := int(os.Stdin.Fd())
	before, err := term.MakeRaw(input)
	if err != nil {
		stop()
		return nil, err
	}
	s.restore = sync.OnceFunc(func() { _ = term.Restore(input, before) }) // it fails for a terminal that is gone
	// This does not wait for leave, which may be stuck behind a write.
	context.AfterFunc(quit, func() {
		l.end(errInterrupted)
		s.restore()
		stop()
	})
	l.out.divertNotes(s.mention)
	go s.readKeys() // it ends with the process
	return s, nil
}

func (s *seat) leave() {
	s.link.out.divertNotes(nil)
	defer s.restore()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.window != nil {
		s.lastText = s.window.Text()
		s.write(s.window.Close())
	}
	s.window, s.left = nil, true
}

func (s *seat) readKeys() {
	buffer := make([]byte, 4096)
	for {
		n, err := os.Stdin.Read(buffer)
		keys, _, detach := strings.Cut(string(buffer[:n]), string(rune(s.detachKey)))
		if keys != "" {
			select {
			case s.keys <- keys:
			default:
				s.mention("the terminal does not take your keys")
			}
		}
		if detach || err != nil {
			close(s.keys)
			time.AfterFunc(lastKeys, func() { s.link.end(errDetached) })
			return
		}
	}
}

// moreKeys takes those that wait.
func (s *seat) moreKeys() string {
	var keys strings.Builder
	for range len(s.keys) {
		keys.WriteString(<-s.keys)
	}
	return keys.String()
}

func (s *seat) write(drawing string) {
	if drawing == "" {
		return
	}
	if _, err := os.Stdout.WriteString(drawing); err != nil {
		s.link.end(err)
	}
}

func (s *seat) draw(change func(*terminal.Window) string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.left {
		return
	}
	opening := ""
	if s.window == nil {
		s.window, opening = terminal.OpenWindow(windowSize())
	}
	s.write(opening + change(s.window))
}

func (s *seat) show(frame bus.Frame) {
	s.draw(func(w *terminal.Window) string {
		if frame.Screen != nil {
			s.shown = frame.Screen.Size
		}
		return w.Show(frame.Data, frame.Screen)
	})
}

func (s *seat) resize() { s.draw(func(w *terminal.Window) string { return w.Resize(windowSize()) }) }

func (s *seat) hasShown() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown != schema.Size{}
}

// fits reports that the screen has the size that this seat would give it.
func (s *seat) fits() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown == windowSize().Usable()
}

// notify shows a notice until the next one.
func (s *seat) notify(text string) { s.post(text, false) }

// mention shows one for a while.
func (s *seat) mention(text string) { s.post(text, true) }

func (s *seat) post(text string, passing bool) {
	s.draw(func(w *terminal.Window) string {
		if s.fading != nil {
			s.fading.Stop()
		}
		if s.fading = nil; passing {
			s.fading = time.AfterFunc(noticeTime, s.dismiss)
		}
		return w.Notify(fmt.Sprintf("%s · %s detaches", text, s.detachKey))
	})
}

// dismiss ends a passing notice.
func (s *seat) dismiss() {
	s.draw(func(w *terminal.Window) string {
		if s.fading == nil {
			return ""
		}
		s.fading.Stop()
		s.fading = nil
		return w.Notify("")
	})
}
