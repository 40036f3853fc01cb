package session

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/schema"
)

// checkpointRetry is the pause after a checkpoint that failed.
const checkpointRetry = 30 * time.Second

// files is how this worker's copy stands to the checkpoint.
type files struct {
	// held says that the copy here is the current one.
	held bool
	// stale says that it may have changed since the last checkpoint began.
	stale  bool
	saving bool
	// savedAt is when the running checkpoint began, or else the wait for the next.
	savedAt time.Time
	// failure is why the last checkpoint failed, until another is due.
	failure *schema.Error
	// tolerated is the Fullness up to which a turn that began over the cap may go on.
	tolerated float64
	// inherited says that the copy has unsaved files of an earlier owner, which may be over the cap.
	inherited bool

	// leftBehindReported says that an event has named Saved.LeftBehind.
	leftBehindReported bool
	// told says that the agent has been handed the note on Saved.Untold.
	told bool
}

// working reports whether something may be changing the files now.
func (m *Machine) working() bool {
	activity := &m.state.Activity
	return m.state.hasAuxiliary() ||
		m.process.phase == ready && (activity.Background || activity.Compacting || activity.Turn != nil && !activity.Turn.Paused)
}

// holdFiles comes before the first process. It makes this worker's copy, once it is
// restored, the current one.
func (m *Machine) holdFiles() {
	if !m.files.held {
		m.renewToken()
		m.files = files{held: true, leftBehindReported: m.files.leftBehindReported}
	}
	m.state.Saved.Holder = m.owner.Worker
}

func (m *Machine) renewToken() {
	m.state.Saved.Token = fmt.Sprintf("%d-%d", m.owner.Epoch, m.now.UnixNano())
}

func (m *Machine) unsaved() bool {
	return m.files.held && (m.files.stale || m.files.saving || m.working())
}

func (m *Machine) checkpoint() {
	if m.files.saving {
		return
	}
	if m.files.stale, m.files.failure = false, nil; m.files.held {
		m.files.saving, m.files.savedAt = true, m.now
		m.effect(Checkpoint{m.state.Profile.Settings, m.state.Saved, m.Closing() && m.answersParent(m.jobOf(m.state.Activity.Turn)), m.rewriting()})
	}
}

// flushFiles works towards a checkpoint of the files as they are, and reports
// whether that is committed or has failed.
func (m *Machine) flushFiles() bool {
	if m.files.stale && m.files.failure == nil {
		m.checkpoint()
	}
	return !m.files.saving
}

func (c Checkpointed) applyTo(m *Machine) {
	if c.Error != nil {
		m.files.stale = true
	} else if !slices.Equal(c.Layers, m.state.Saved.Layers) {
		m.state.Saved.Layers, m.state.Saved.At = c.Layers, m.files.savedAt.UTC()
	}
	m.files.saving, m.files.savedAt, m.files.failure, m.turn.patch = false, m.now, c.Error, c.Patch
	if c.Error == nil {
		m.files.tolerated = 0
		m.savedLeftBehind(c.LeftBehind)
	} else if c.Fullness > 0 {
		m.enforceCap(c)
	}
	m.files.inherited = false
}

// enforceCap cuts a turn that takes the files over their cap. A turn that begins over it
// may be the clean-up, and is cut only if it adds as much as the cap again.
func (m *Machine) enforceCap(c Checkpointed) {
	switch {
	case m.state.Activity.Turn == nil || m.Closing() || m.files.inherited:
		m.files.tolerated = c.Fullness + 1
	case c.Fullness > m.files.tolerated:
		m.cutTurn(outcome{err: c.Error})
	}
}

// checkpointDue is when the next checkpoint that no ending asks for begins.
func (m *Machine) checkpointDue() time.Time {
	switch {
	case m.files.saving || !m.files.held || m.Closing() || m.process.phase == dying || m.transfer.phase == handing:
		return time.Time{}
	case m.files.failure != nil && m.working():
		return m.files.savedAt.Add(min(checkpointRetry, m.process.grant.Timeouts.Checkpoint))
	case m.files.failure != nil:
		return m.files.savedAt.Add(checkpointRetry)
	case m.working():
		return m.files.savedAt.Add(m.process.grant.Timeouts.Checkpoint)
	default:
		return time.Time{}
	}
}
