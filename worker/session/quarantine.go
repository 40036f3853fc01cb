package session

import (
	"time"

	"github.com/drover/drover/schema"
)

// After a panic, the same state and input would most likely cause it again, on this worker or the next.
// So the owner reads the log afresh and claims it in quarantine, where little of the machine's logic runs.
// It fails all that the session has open, rejects the commands that it is given, carries out a deletion,
// delivers its last letters, and releases the session. The next command gets an ordinary owner again.

// ErrInternal is what the work of a session in quarantine fails with.
var ErrInternal = schema.Errorf(schema.CodeInternal, "the session met an internal error; the worker's log has it")

// Quarantined is the first input of such an owner, in place of Claimed.
type Quarantined struct{}

// InQuarantine reports that the machine was given Quarantined, and the session has not been deleted since.
func (m *Machine) InQuarantine() bool { return m.quarantined }

func (Quarantined) applyTo(m *Machine) {
	m.quarantined = true
	activity := &m.state.Activity
	activity.Worker = m.owner.Worker
	if !m.state.Exists() {
		return
	}
	m.emit(schema.Event{Type: schema.EventSessionClaimed, Worker: m.owner.Worker})
	m.emit(schema.Event{Type: schema.EventSessionRecovered, Lost: []schema.Loss{
		{Kind: schema.LostProcesses, Message: "the session met an internal error, so its processes, waits and sub-agents were stopped"},
	}})
	m.removeTerminals(schema.ExitLost)
	m.agentGone(ErrInternal)
	m.withdrawRequests(every)
	m.stopChildren()
	m.state.Waits = Waits{}
	m.failOpenWork()
	m.tellParent()

	activity.Failure = ErrInternal
	activity.ActiveAt = m.now.UTC()
	if activity.Status != schema.StatusFailed || activity.Reason != "" {
		activity.Status = schema.StatusFailed
		activity.Reason = ""
		activity.StatusAt = m.now.UTC()
		m.emit(schema.Event{Type: schema.EventStatus, Status: schema.StatusFailed, Error: ErrInternal})
	}
}

// failOpenWork gives each open message its ending, each open command its result, and the parent what it is owed.
func (m *Machine) failOpenWork() {
	activity := &m.state.Activity
	failed := outcome{err: ErrInternal}.event()
	var running uint64
	if turn := activity.Turn; turn != nil {
		running = turn.Key
		m.abandonCalls(turn)
		m.closeInbox(turn.ID, outcome{cancelled: true})
		if running == 0 {
			m.emitInTurn(failed)
		}
	}
	activity.Turn = nil
	activity.Control = 0
	activity.StopKey = 0
	m.state.Reply = Reply{}

	for _, job := range take(&m.state.Jobs, every) {
		switch {
		case job.isWake() && job.Key != running:
			// No event has told of it yet.
		case job.isMessage():
			m.endMessage(job, failed, nil)
		default:
			m.answer(result(job.Ref, schema.OutcomeFailed, ErrInternal), job.Ref)
		}
	}
	for _, waiter := range m.takeWaiters(every) {
		m.answer(result(waiter.Ref, schema.OutcomeFailed, ErrInternal), waiter.Ref)
	}
	if m.state.Family.Owes {
		m.handOver(Job{}, failed, nil)
	}
}

func (m *Machine) handleInQuarantine(input Input) {
	switch input := input.(type) {
	case Quarantined:
		input.applyTo(m)
	case Command:
		if input.Name != schema.CommandDelete {
			input.Error = ErrInternal
		}
		input.applyTo(m)
	case Received:
		input.applyTo(m) // the runner gives only a deletion
	case Delivered:
		take(&m.state.Post.Outbox, func(l Letter) bool { return l.N == input.N })
	case Tick, Leave:
		if m.state.Exists() {
			m.emit(schema.Event{Type: schema.EventSessionReleased, Worker: m.owner.Worker, Reason: schema.ReasonParked})
		}
		m.state.Activity.Worker = ""
		m.step.Released = true
	}
	if m.step.Deleted {
		m.quarantined = false
	}
}

// quarantineDeadline is when the session is released: as soon as its letters are delivered.
func (m *Machine) quarantineDeadline() time.Time {
	if len(m.state.Post.Outbox) > 0 {
		return time.Time{}
	}
	return m.now
}
