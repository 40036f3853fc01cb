package session

import (
	"slices"

	"github.com/drover/drover/schema"
)

// settle publishes the status if it has changed.
func (m *Machine) settle() {
	activity := &m.state.Activity
	if !m.state.Exists() {
		return
	}
	status, reason := m.status()
	if status == activity.Status && reason == activity.Reason {
		return
	}
	activity.Status, activity.Reason, activity.StatusAt = status, reason, m.now.UTC()
	event := schema.Event{Type: schema.EventStatus, Status: status, Reason: reason, Error: m.waitCause()}
	if status == schema.StatusFailed {
		event.Error = activity.Failure
	}
	m.emit(event)
}

func (m *Machine) status() (schema.Status, schema.Reason) {
	activity := &m.state.Activity
	var recovering schema.Reason
	if m.recovering {
		recovering = schema.ReasonRecovering
	}
	resting := activity.Status == schema.StatusIdle || activity.Status == schema.StatusFailed
	switch {
	case len(activity.Approvals) > 0 || len(m.state.Family.Requests) > 0:
		return schema.StatusWaiting, schema.ReasonApproval
	case !m.process.blockedAt.IsZero():
		return schema.StatusWaiting, schema.ReasonTerminal
	case activity.Turn != nil && !activity.Turn.Paused:
		return schema.StatusRunning, ""
	case activity.Compacting:
		return schema.StatusRunning, schema.ReasonCompacting
	case m.process.phase == starting && m.process.awaiting != "":
		return schema.StatusStarting, schema.ReasonMCP + schema.Reason(m.process.awaiting)
	case m.process.phase == starting:
		return schema.StatusStarting, recovering
	case m.state.HasWork():
		switch {
		case m.process.denied != "" && m.wantsSlot():
			return schema.StatusQueued, m.process.denied
		case m.leaving == schema.ReasonDrained && len(m.state.Jobs) > 0:
			return schema.StatusQueued, schema.ReasonDrained
		case m.NeedsSlot():
			return activity.Status, activity.Reason // the runner answers within this step
		case resting && slices.ContainsFunc(m.state.Jobs, Job.isMessage):
			return schema.StatusQueued, ""
		case activity.Status == schema.StatusWaiting || activity.Reason == schema.ReasonCompacting:
			return schema.StatusRunning, ""
		}
		return m.unchangedStatus()
	case activity.Failure != nil:
		return schema.StatusFailed, m.state.awaits()
	case activity.Stopped && m.state.awaits() == "":
		return schema.StatusIdle, schema.ReasonStopped
	default:
		return schema.StatusIdle, m.state.awaits()
	}
}

// unchangedStatus is the status of a session whose open work gives it no other, such as one whose processes
// are being ended. Its reason is dropped or replaced once it is no longer true.
func (m *Machine) unchangedStatus() (schema.Status, schema.Reason) {
	status, reason := m.state.Activity.Status, m.state.Activity.Reason
	switch {
	case reason == schema.ReasonStopped, reason == "" && m.stopping():
		return status, reason
	case m.stopping():
		// The session is not idle until the stop has worked.
		return schema.StatusRunning, schema.ReasonStopping
	case status == schema.StatusIdle || status == schema.StatusFailed:
		return status, m.state.awaits()
	case reason == schema.ReasonRecovering && m.recovering:
		return status, reason
	default:
		return status, ""
	}
}
