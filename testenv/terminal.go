package testenv

import (
	"fmt"
	"strings"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
)

// Terminal is a person's hold on a terminal. Each method fails the test on an error.
type Terminal struct {
	bus.Terminal
	schema.Resource
	session *Session
}

// Open opens a terminal, or finds it open. It makes the session if that is new.
func (s *Session) Open(name, key string) *Terminal {
	s.t.Helper()
	if _, err := s.fleet.Client.Info(Context(s.t), s.ID); schema.CodeOf(err) == schema.CodeUnknownSession {
		s.Do(&schema.Create{}, schema.OutcomeApplied)
	}
	result := s.Result(s.Send(&schema.TerminalOpen{TerminalName: schema.TerminalName{Terminal: name, Key: key}}))
	if result.Resource == nil {
		s.t.Fatalf("terminal_open was %s: %v", result.Outcome, result.Error)
	}
	handle, err := s.fleet.Client.Terminal(s.ID, result.Resource.ID)
	return &Terminal{must(s.t, handle, err), *result.Resource, s}
}

// Keys types into the terminal.
func (t *Terminal) Keys(keys string) {
	t.session.t.Helper()
	must(t.session.t, keys, t.Terminal.Type(Context(t.session.t), []byte(keys)))
}

// Text is what the screen shows now.
func (t *Terminal) Text() string {
	s := t.session
	s.t.Helper()
	screen, err := s.fleet.Client.Screen(Context(s.t), s.ID, schema.ScreenQuery{Terminal: t.ID})
	return must(s.t, screen, err).Text
}

// AwaitText waits until the screen shows a text, and returns the screen.
func (t *Terminal) AwaitText(text string) (screen string) {
	t.session.t.Helper()
	Eventually(t.session.t, func() error {
		if screen = t.Text(); !strings.Contains(screen, text) {
			return fmt.Errorf("%q is not on the screen:\n%s", text, screen)
		}
		return nil
	})
	return screen
}
