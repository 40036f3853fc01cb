package session

import "github.com/drover/drover/schema"

// Runaway says that the agent has written more than it may, and is no longer heard.
type Runaway struct{ Error *schema.Error }

func (r Runaway) applyTo(m *Machine) {
	switch m.process.phase {
	case starting:
		Launched(r).applyTo(m)
	case ready:
		if m.state.Activity.Turn == nil {
			m.note(schema.Item{Type: schema.ItemError, Error: r.Error})
		}
		m.kill(r.Error)
	default:
	}
}
