package session

import (
	"fmt"
	"time"

	"github.com/drover/drover/schema"
)

func (c Claimed) applyTo(m *Machine) {
	activity := &m.state.Activity
	previous := activity.Worker
	activity.Worker, m.quietSince = m.owner.Worker, m.now
	if !m.state.Exists() {
		return
	}
	m.emit(schema.Event{Type: schema.EventSessionClaimed, Worker: m.owner.Worker})
	inherited := c.FilesKept && activity.Unsaved
	m.files = files{held: c.FilesKept, stale: inherited, inherited: inherited}
	rolledBack := activity.Unsaved && !c.FilesKept
	if rolledBack {
		// The copy that is reported lost must not come back if its worker does.
		m.state.Saved.Token = ""
	} else if c.FilesKept && !activity.Unsaved {
		// A log that is restored from a backup must not name a copy that has gone on since.
		m.renewToken()
	}
	if previous != "" || rolledBack {
		m.recover(previous, rolledBack)
	}
}

// recover reports and ends what the last owner left open.
func (m *Machine) recover(previous string, rolledBack bool) {
	activity := &m.state.Activity
	turn := activity.Turn
	cut := turn != nil && !turn.Paused
	lost := []schema.Loss{}
	if cut {
		lost = append(lost, schema.Loss{Kind: schema.LostTurn, Message: fmt.Sprintf("turn %q was cut short", turn.ID)})
	}
	if rolledBack {
		lost = append(lost, m.rollback())
	}
	if rolledBack || !m.files.held && previous == m.state.Saved.Holder {
		lost = append(lost, m.reportLeftBehind()...)
	}
	if activity.Background {
		lost = append(lost, schema.Loss{Kind: schema.LostProcesses, Message: "background processes have ended"})
	}
	if m.state.hasAuxiliary() {
		lost = append(lost, schema.Loss{Kind: schema.LostProcesses, Message: "the terminals have ended"})
	}
	m.emit(schema.Event{Type: schema.EventSessionRecovered, Worker: previous, Lost: lost})
	m.removeTerminals(schema.ExitLost)

	cause := schema.Errorf(schema.CodeWorkerLost, "worker %s was lost", previous)
	m.agentGone(cause)
	// A change can safely be made twice, so it goes back into the queue.
	activity.Control = 0
	if cut {
		m.abandonCalls(turn)
		if turn.Lives > 0 {
			turn.Lives--
			turn.Paused = true
			m.closeInbox(turn.ID, outcome{err: cause})
		} else {
			m.finishTurn(outcome{err: cause})
		}
	}
	if activity.Turn != nil {
		turn.RolledBack = rolledBack || turn.RolledBack && !cut
	}
	m.recovering = len(m.state.Jobs) > 0
}

func (CopyGone) applyTo(m *Machine) {
	var lost []schema.Loss
	if m.files.stale {
		lost = append(lost, m.rollback())
		m.files.stale, m.files.failure = false, nil
	}
	lost = append(lost, m.reportLeftBehind()...)
	if len(lost) > 0 {
		m.emit(schema.Event{Type: schema.EventSessionRecovered, Lost: lost})
	}
	m.noteLeftBehind()
}

func (m *Machine) rollback() schema.Loss {
	m.loseClone()
	since := "the session began"
	if at := m.state.Saved.At; !at.IsZero() {
		since = "the checkpoint of " + at.Format(time.RFC3339)
	}
	if m.state.Profile.Settings.Workspace.Path != "" {
		return schema.Loss{Kind: schema.LostAgentState, Message: "the agent has forgotten what happened after " + since}
	}
	return schema.Loss{Kind: schema.LostFiles, Message: "changes to the files and to the agent's memory after " + since + " are gone"}
}

// Idle reports that the session would be parked if asked.
func (m *Machine) Idle() bool {
	return !m.state.inUse() && m.process.phase != starting && m.transfer.phase == 0 && m.attendedUntil.IsZero()
}

// Leaving reports that the session is on its way to being released.
func (m *Machine) Leaving() bool { return m.leaving != "" }

func (l Leave) applyTo(m *Machine) {
	switch {
	case m.leaving == schema.ReasonDrained:
	case l.Reason == schema.ReasonDrained,
		l.Reason == schema.ReasonParked && m.Idle(),
		l.Reason == schema.ReasonMoved && m.NeedsSlot():
		m.leaving, m.process.warm = l.Reason, false
		if l.Reason == schema.ReasonDrained {
			m.files.failure = nil // this is the last chance to save
		}
	}
}

// advanceLeave comes once the agent has finished what it had begun.
func (m *Machine) advanceLeave() bool {
	if m.drainAwaitsOwnSubagents() {
		return false
	}
	if !m.endProcesses(schema.Errorf(schema.CodeWorkerDrained, "worker %s is shutting down", m.owner.Worker)) || !m.flushFiles() {
		return false
	}
	if m.files.failure != nil && m.leaving != schema.ReasonDrained {
		// The only whole copy is here, so the session stays.
		m.leaving, m.quietSince = "", m.now
		return true
	}
	m.settle()
	if m.state.Exists() {
		m.emit(schema.Event{Type: schema.EventSessionReleased, Worker: m.owner.Worker, Reason: m.leaving})
	}
	m.state.Activity.Worker, m.process.grant, m.step.Released = "", nil, true
	return false
}
