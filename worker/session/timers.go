package session

import (
	"time"

	"github.com/drover/drover/schema"
)

type timer struct {
	due  time.Time
	fire func()
}

// nextTimer returns the earliest timer. Its time is zero if there is none.
// Timers are derived from the state, so none has to be set or cancelled.
func (m *Machine) nextTimer() (next timer) {
	at := func(due time.Time, fire func()) {
		if !due.IsZero() && (next.due.IsZero() || due.Before(next.due)) {
			next = timer{due, fire}
		}
	}
	activity := &m.state.Activity
	turn := activity.Turn
	uncut := m.turn.cut == nil && !m.Closing()

	for _, job := range m.state.Jobs {
		switch {
		case job.Deadline.IsZero():
		case turn == nil || turn.Key != job.Key && turn.steer(job.Key) == nil:
			at(job.Deadline, func() { m.drop(job, schema.Errorf(schema.CodeTimeout, "the message timed out before its turn began")) })
		case turn.Key == job.Key && uncut:
			at(job.Deadline, func() { m.cutTurn(outcome{err: schema.Errorf(schema.CodeTimeout, "the turn ran out of time")}) })
		}
	}
	for _, open := range activity.Approvals {
		at(open.ExpiresAt, func() {
			m.refuseApprovals(func(o OpenApproval) bool { return o.Request == open.Request }, schema.DecisionExpired)
		})
	}
	if m.turn.cut != nil && !m.Closing() {
		at(m.turn.killAt, func() { m.kill(schema.Errorf(schema.CodeAgentExited, "the agent ignored an interrupt and was killed")) })
	}
	if m.process.phase == ready && uncut && m.expectsSigns() {
		limit := m.process.grant.Timeouts.Stall
		at(m.process.lastSign.Add(limit), func() {
			Abort{schema.Errorf(schema.CodeStalled, "the agent gave no sign of life for %s", limit)}.applyTo(m)
		})
	}
	if since := m.heldUpSince(); !since.IsZero() && uncut && m.transfer.phase == 0 {
		at(since.Add(m.process.grant.Timeouts.Approval), m.giveUpOnDialog)
	}
	for _, wait := range m.state.Waits.Open {
		at(wait.Until, func() { m.timeUp(wait) })
	}
	at(m.gatherUntil, func() { m.gatherUntil = time.Time{} })
	at(m.checkpointDue(), m.checkpoint)
	at(m.attendedUntil, func() { m.attendedUntil = time.Time{} })
	at(m.state.Expiry(), func() { m.erase(schema.Event{Type: schema.EventSessionDeleted, Reason: schema.ReasonExpired}) })

	switch park := func() { Leave{schema.ReasonParked}.applyTo(m) }; {
	case m.state.NeedsOwner() || m.leaving != "" || m.process.phase == starting:
	case m.transfer.phase != 0 || len(m.terminals) > 0 || !m.attendedUntil.IsZero():
	case !m.state.Exists():
		at(m.quietSince, park)
	case activity.Background || m.state.hasAuxiliary():
		limit := m.process.grant.Timeouts.Background
		at(m.quietSince.Add(limit), func() {
			m.endProcesses(schema.Errorf(schema.CodeTimeout, "background work outlasted the last turn by %s", limit))
		})
	case m.files.failure == nil || m.process.phase != off:
		at(m.quietSince.Add(m.owner.ParkAfter), park)
	}
	return next
}

// heldUpSince is when work began to wait for a dialog on the agent's screen, or zero if none does.
func (m *Machine) heldUpSince() time.Time {
	switch blockedAt := m.process.blockedAt; {
	case blockedAt.IsZero(), m.state.Activity.Turn != nil, m.state.Activity.Compacting:
		return blockedAt
	case len(m.state.Jobs) == 0:
		return time.Time{}
	case m.state.Jobs[0].QueuedAt.After(blockedAt):
		return m.state.Jobs[0].QueuedAt
	default:
		return blockedAt
	}
}

// expectsSigns reports that the agent is at work and has no reason to be silent.
func (m *Machine) expectsSigns() bool {
	activity := &m.state.Activity
	if m.process.grant.Quiet || len(activity.Approvals) > 0 || !m.process.blockedAt.IsZero() {
		return false
	}
	if activity.Turn != nil {
		return !activity.Turn.Paused && len(activity.Turn.OpenCalls) == 0
	}
	return activity.Compacting
}

// Deadline is when a Tick is due, or zero if none is.
func (m *Machine) Deadline() time.Time {
	if m.quarantined {
		return m.quarantineDeadline()
	}
	return m.nextTimer().due
}

func (t Tick) applyTo(m *Machine) {
	if t.LastSign.After(m.process.lastSign) {
		m.process.lastSign = t.LastSign
	}
	if next := m.nextTimer(); !next.due.IsZero() && !next.due.After(m.now) {
		next.fire()
	}
}
