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
	mail   []store.Mail
	inputs []session.Input
}

// Nudge has the runner look again at what it waits for.
func (m *mailbox) Nudge() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// Ring says that the session has commands or letters. The runner acknowledges each
// once the log has it.
func (m *mailbox) Ring(ring store.Ring) {
	m.mu.Lock()
	m.bells, m.mail = append(m.bells, ring.Bells...), AddMail(m.mail, ring.Mail)
	m.mu.Unlock()
	m.Nudge()
}

// AddMail adds the letters that do not wait already.
func AddMail(waiting, more []store.Mail) []store.Mail {
	for _, mail := range more {
		if !slices.ContainsFunc(waiting, func(other store.Mail) bool { return other.Reply == mail.Reply }) {
			waiting = append(waiting, mail)
		}
	}
	return waiting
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

// Unanswered takes what is left, for the session's next owner.
func (m *mailbox) Unanswered() store.Ring {
	return store.Ring{Bells: m.takeBells(func(store.Bell) bool { return true }), Mail: m.takeMail()}
}

func (m *mailbox) takeMail() []store.Mail {
	m.mu.Lock()
	defer m.mu.Unlock()
	mail := m.mail
	m.mail = nil
	return mail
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

// hasCallers reports that a command or a letter waits.
func (m *mailbox) hasCallers() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.bells)+len(m.mail) > 0
}

func (m *mailbox) hasBell(match func(store.Bell) bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.bells, match)
}
