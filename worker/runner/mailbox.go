package runner

import (
	"slices"
	"sync"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/worker/session"
)

// mailbox is how other goroutines reach a runner without waiting for it.
type mailbox struct {
	wake chan struct{}

	mu     sync.Mutex
	bells  []store.Bell
	inputs []session.Input
}

// Nudge has the runner look again at what it waits for.
func (m *mailbox) Nudge() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// Ring says that the session has commands. The runner acknowledges each bell once
// the log covers it.
func (m *mailbox) Ring(bells ...store.Bell) {
	m.mu.Lock()
	m.bells = append(m.bells, bells...)
	m.mu.Unlock()
	m.Nudge()
}

// Post gives the session an input that is the same however often it comes.
func (m *mailbox) Post(input session.Input) {
	m.mu.Lock()
	if !slices.Contains(m.inputs, input) {
		m.inputs = append(m.inputs, input)
	}
	m.mu.Unlock()
	m.Nudge()
}

// Unanswered takes the bells that are left, for the session's next owner.
func (m *mailbox) Unanswered() []store.Bell {
	return m.takeBells(func(store.Bell) bool { return true })
}

func (m *mailbox) takeInputs() []session.Input {
	m.mu.Lock()
	defer m.mu.Unlock()
	inputs := m.inputs
	m.inputs = nil
	return inputs
}

func (m *mailbox) takeBells(match func(store.Bell) bool) (taken []store.Bell) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bells = slices.DeleteFunc(m.bells, func(bell store.Bell) bool {
		if match(bell) {
			taken = append(taken, bell)
			return true
		}
		return false
	})
	return taken
}

func (m *mailbox) rungPast(cursor store.Position) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.bells, func(bell store.Bell) bool { return !cursor.Covers(bell.Position) })
}
