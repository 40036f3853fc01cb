package terminal

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"

	"github.com/drover/drover/schema"
)

// drawLimit bounds the time that one backlog may take. Only output that was made
// to be slow comes near it.
const drawLimit = 5 * time.Second

// screen is an emulator that is made when it is first fed.
type screen struct{ emulator *vt.Emulator }

func (s *screen) feed(size schema.Size, batches ...batch) {
	if s.emulator == nil {
		s.reset(size)
	} else if s.emulator.Width() != size.Cols || s.emulator.Height() != size.Rows {
		s.guard(size, func() { s.resize(size) })
	}
	deadline := time.Now().Add(drawLimit)
	for _, b := range batches {
		// A flood may have hidden a change of screens.
		if other := b.modes&otherScreens != 0; len(b.data) > 0 && other != s.emulator.IsAltScreen() {
			_, _ = s.emulator.WriteString(mode("?1049").sequence(other))
		}
		for piece := range slices.Chunk(b.data, 4<<10) {
			if time.Now().After(deadline) {
				s.reset(size)
				return
			}
			s.guard(size, func() { _, _ = s.emulator.Write(piece) })
		}
	}
}

// resize keeps the cursor's line in view, where the emulator would cut it off.
func (s *screen) resize(size schema.Size) {
	if lost := s.emulator.CursorPosition().Y + 1 - size.Rows; lost > 0 && !s.emulator.IsAltScreen() {
		_, _ = s.emulator.WriteString(ansi.ScrollUp(lost) + ansi.CursorUp(lost))
	}
	s.emulator.Resize(size.Cols, size.Rows)
}

func (s *screen) reset(size schema.Size) {
	s.emulator = vt.NewEmulator(size.Cols, size.Rows)
	s.emulator.SetScrollbackSize(1) // 0 is its default, of 100 MB
	// The sieve answers questions. With this pipe open, an answer here would block.
	_ = s.emulator.InputPipe().(io.Closer).Close()
}

// guard gives up the picture, and not the worker, if the emulator panics.
func (s *screen) guard(size schema.Size, work func()) {
	defer func() {
		if recover() != nil {
			s.reset(size)
		}
	}()
	work()
}

func (s *screen) reportCursor(question string) string {
	if question == "" {
		return ""
	}
	at := s.emulator.CursorPosition()
	return fmt.Sprintf("\x1b%s%d;%dR", question, at.Y+1, at.X+1)
}

func (s *screen) text() string {
	lines := strings.Split(s.emulator.String(), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " \r")
	}
	return strings.TrimRight(strings.Join(lines, "\n"), "\n")
}

// paint leads any terminal, whatever this stream has done to it, to this screen.
func (s *screen) paint(now state) string {
	var paint strings.Builder
	paint.WriteString((^modes(0)).changeTo(0) + modes(0).changeTo(now.modes&otherScreens))
	paint.WriteString(ansi.ResetStyle + "\x0f\x1b(B\x1b[r" + ansi.EraseEntireScreen)
	for y, line := range strings.Split(s.emulator.Render(), "\n") {
		if line = strings.TrimSuffix(line, "\r"); line != "" {
			paint.WriteString(ansi.CursorPosition(1, y+1) + line + ansi.ResetStyle)
		}
	}
	at := s.emulator.CursorPosition()
	paint.WriteString(now.margins + ansi.CursorPosition(at.X+1, at.Y+1) + now.cursorShape + now.pen.String())
	paint.WriteString((now.modes & otherScreens).changeTo(now.modes))
	return paint.String()
}

// Text is what the screen shows, without blanks at the ends of lines or below them.
func (t *Terminal) Text() string { return t.Screen(false).Text }

// Screen is Text with its place in the output and, if asked for, its Paint.
func (t *Terminal) Screen(paint bool) (shown schema.Screen) {
	t.output.draw(func(s *screen, now state, position schema.Position) {
		shown.Size, shown.Position = now.size, position
		s.guard(now.size, func() {
			if shown.Text = s.text(); paint {
				shown.Paint = s.paint(now)
			}
		})
	})
	return shown
}

// Cursor is the cursor's row and column, counted from 0.
func (t *Terminal) Cursor() (row, col int) {
	t.output.draw(func(s *screen, _ state, _ schema.Position) {
		at := s.emulator.CursorPosition()
		row, col = at.Y, at.X
	})
	return row, col
}
