package session

import (
	"slices"

	"github.com/drover/drover/schema"
)

// maxHandOns bounds the failed launches that one message outlives. Without it, a session that
// causes the fault itself, as with a repository that fills any disk, would never fail.
const maxHandOns = 4

// HandOn says that the launch is failing for a reason that may lie with this worker. It comes
// before the failure itself. The session gives up its slot and keeps its work, so that it can
// run on another worker, or here once the fault is gone.
type HandOn struct{}

func (HandOn) applyTo(m *Machine) {
	// Terminals keep the session on this worker, and its slot with it.
	hasTerminals := m.state.hasAuxiliary() || len(m.terminals) > 0
	if m.process.phase != starting || hasTerminals || len(m.owner.FailedOn) >= maxHandOns {
		return
	}
	m.owner.FailedOn = append(slices.Clone(m.owner.FailedOn), m.owner.Worker)
	// A launch that never ran anything must not pin a path workspace to this worker.
	if m.process.firstLaunch && !m.unsaved() {
		m.state.Saved.Holder = ""
		m.files.held = false
	}
	m.kill(nil)
}

// FailedOn names the workers that have handed on the launch which the session still waits for.
func (m *Machine) FailedOn() []string { return m.owner.FailedOn }

// SaveFailed reports that this worker has files which it has tried to save, and could not.
func (m *Machine) SaveFailed() bool { return m.files.failure != nil }

// waitCause is the fault that keeps a queued session from running, if there is one.
func (m *Machine) waitCause() *schema.Error {
	if m.state.Activity.Reason != schema.ReasonNoHealthyWorker {
		return nil
	}
	return m.process.deniedBy
}
