// Package session decides everything about one session. It has no I/O, clock or
// goroutine: a runner gives it inputs, commits each step, and only then performs
// that step's effects, whose outcomes come back as inputs.
//
// Each file owns one part of the state. After every input, advance picks what to
// do next and settle derives the status, so no handler does either. Recovery is
// an input like any other.
package session

import (
	"time"

	"github.com/drover/drover/schema"
)

// Owner is who runs a Machine.
type Owner struct {
	Session string
	// Worker is the worker's name.
	Worker string
	Epoch  uint64
	// ParkAfter is how long an idle session is kept.
	ParkAfter time.Duration
	// Console is the web console's address, or empty.
	Console string
	// FailedOn is what the last owner's Machine.FailedOn returned.
	FailedOn []string
}

// Machine is one owner's hold on a session. What it keeps beside the State is
// void after a crash.
type Machine struct {
	owner     Owner
	state     State
	committed State
	seq       uint64
	now       time.Time
	step      Step

	process process
	turn    turnProgress
	files   files
	leaving schema.Reason
	// terminals has, by id, those with an effect under way.
	terminals map[string]terminalWork
	transfer  transfer
	// attendedUntil is set while a person is at a terminal.
	attendedUntil time.Time
	// preview is of a last message that the parent has not been told of.
	preview string
	// gatherUntil holds a wake back for the results that may be about to follow.
	gatherUntil time.Time
	// recovering holds from a takeover until an agent runs again.
	recovering bool
	// quarantined is set by Quarantined.
	quarantined bool
	// quietSince is when the session last had work or a command.
	quietSince time.Time
}

// New continues from a folded state whose newest event is seq.
func New(owner Owner, state State, seq uint64) *Machine {
	return &Machine{owner: owner, state: state, committed: state.clone(), seq: seq, terminals: map[string]terminalWork{}}
}

// State is the state after the last input. The caller must not change it.
func (m *Machine) State() *State { return &m.state }

// Epoch is the owner's, and grows by one with a deletion.
func (m *Machine) Epoch() uint64 { return m.owner.Epoch }

// Final reports that the step must be taken before another input is given.
func (m *Machine) Final() bool { return m.step.Deleted || m.step.Released }

// Handle takes one input. Several may go into one step, but a command or a letter
// that deletes, and a Tick, must be the first of theirs.
func (m *Machine) Handle(now time.Time, input Input) {
	m.now = now
	if m.quarantined || input == (Quarantined{}) {
		m.handleInQuarantine(input)
		return
	}
	hadWork, wasInUse := m.state.HasWork(), m.state.inUse()
	input.applyTo(m)
	if _, isCommand := input.(Command); isCommand || hadWork {
		m.quietSince = now
	}
	for m.advance() {
	}
	if wasInUse && !m.state.inUse() && m.state.Exists() {
		m.state.Activity.ActiveAt = now.UTC()
	}
	m.settle()
	m.eraseChildren()
	m.shareBudget()
	m.tellParent()
	m.state.Activity.Unsaved = m.unsaved()
}

// TakeStep returns what is to be committed and done.
func (m *Machine) TakeStep(snapshot bool) Step {
	step := m.step
	if step.Record = m.state.since(&m.committed); step.Record != nil || len(step.Events) > 0 {
		if step.Snapshot = snapshot || step.Deleted; step.Snapshot {
			step.Record = m.state.since(&State{})
		}
		m.committed = m.state.clone()
	}
	m.step = Step{}
	return step
}

// Snapshot is the whole state as of the last step.
func (m *Machine) Snapshot() *Record { return m.committed.since(&State{}) }

// advance takes the most pressing move that is possible, and reports whether
// another may be.
func (m *Machine) advance() bool {
	activity := &m.state.Activity
	switch {
	case m.step.Released:
		return false
	case m.advanceTerminals(), m.advanceInbox():
		return true
	case m.process.phase == dying:
		return false
	case m.turn.end != nil:
		return m.advanceEnding()
	case m.transfer.phase != 0:
		return false
	case activity.Turn != nil && !activity.Turn.Paused:
		return false
	case m.stopping():
		return m.advanceStop()
	case activity.Control != 0:
		return m.advanceControl()
	case activity.Compacting:
		return false
	case m.process.forbidden != nil:
		// The next launch has the session's own settings.
		m.kill(m.process.forbidden)
		return true
	case m.leaving != "":
		return m.advanceLeave()
	}
	if m.advanceQueue() {
		return true
	}
	if activity.Turn == nil && m.files.stale && m.files.failure == nil {
		m.checkpoint()
	}
	return false
}

func (m *Machine) effect(effect Effect) { m.step.Effects = append(m.step.Effects, effect) }

// emit stamps an event and returns its seq.
func (m *Machine) emit(event schema.Event) uint64 {
	m.seq++
	event.Session, event.Seq, event.Time, event.Epoch = m.owner.Session, m.seq, m.now.UTC(), m.owner.Epoch
	if event.Type.IsEnding() || event.Type == schema.EventStatus || event.Type == schema.EventSessionDeleted {
		profile := m.state.Profile
		event.Agent, event.Labels, event.Parent, event.Root = profile.Settings.Agent, profile.Settings.Labels, profile.parent(), m.root()
	}
	m.step.Events = append(m.step.Events, event)
	return m.seq
}

// emitFor emits an event of a message's turn.
func (m *Machine) emitFor(job Job, event schema.Event) {
	event.Turn, event.Metadata = job.ID, job.Metadata
	if event.Actor == "" {
		event.Actor = job.Actor
	}
	m.emit(event)
}

// emitInTurn emits an event of the running turn, or of none if none runs.
func (m *Machine) emitInTurn(event schema.Event) {
	if turn := m.state.Activity.Turn; turn != nil {
		m.emitFor(m.jobOf(turn), event)
		return
	}
	m.emit(event)
}
