package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/schema"
)

var errQueueFull = schema.Errorf(schema.CodeQueueFull, "%d messages are queued already", schema.MaxQueued)

func (m *Machine) admitMessage(ref Ref, message *schema.Message, c Command) *schema.Error {
	var ignored []string
	var err *schema.Error
	offer := c.Offer
	if m.state.Exists() {
		ignored, err = m.ignoredSettings(message.Settings)
	}
	switch {
	case err != nil:
		return err
	case message.IfBusy == schema.IfBusySteer && offer != nil && !offer.Can(schema.AbilitySteer):
		return offer.Require(schema.AbilitySteer)
	case message.Content.Attachments() > 0 && offer != nil && !offer.Can(schema.AbilityAttachments):
		return offer.Require(schema.AbilityAttachments)
	case message.IfBusy == schema.IfBusyReject && m.busy():
		return schema.Errorf(schema.CodeBusy, "the session has other work")
	case m.countWaiting(true) >= schema.MaxQueued:
		return errQueueFull
	case !m.state.Exists():
		if err := m.create(c.origin(message.Settings), offer, ref.Actor); err != nil {
			return err
		}
	}

	content := message.Blocks()
	job := Job{Ref: ref, Metadata: message.Metadata, AcceptedSeq: m.seq + 1}.withContent(content)
	if message.Timeout > 0 {
		job.Deadline = m.now.UTC().Add(message.Timeout.Duration())
	}
	job = m.enqueue(job)
	accepted := result(ref, schema.OutcomeAccepted, nil)
	accepted.Turn, accepted.Metadata, accepted.Ignored = job.ID, job.Metadata, ignored
	m.answer(accepted, ref)
	m.emitFor(job, schema.Event{Type: schema.EventMessageAccepted, Content: content})
	if message.IfBusy == schema.IfBusySteer {
		m.steer(job)
	}
	return nil
}

// accept queues a message that no caller has sent.
func (m *Machine) accept(id, actor, text string) {
	ref, content := Ref{ID: id, Command: schema.CommandMessage, Actor: actor}, schema.TextContent(text)
	job := m.enqueue(Job{Ref: ref, AcceptedSeq: m.seq + 1}.withContent(content))
	m.emitFor(job, schema.Event{Type: schema.EventMessageAccepted, Content: content})
}

func (m *Machine) busy() bool {
	return m.state.Activity.Turn != nil || m.state.Activity.Compacting ||
		slices.ContainsFunc(m.state.Jobs, Job.spends)
}

func (j Job) spends() bool { return j.isMessage() || j.Command == schema.CommandCompact }

// countWaiting counts the messages, or else the controls, behind the running turn.
func (m *Machine) countWaiting(messages bool) (count int) {
	turn := m.state.Activity.Turn
	for _, job := range m.state.Jobs {
		if job.isMessage() == messages && (turn == nil || turn.Key != job.Key) {
			count++
		}
	}
	return count
}

const behindTurn, behindLaunch schema.Reason = "turn", "launch"

// BacklogReasons are all that Backlog can return.
var BacklogReasons = []schema.Reason{
	schema.ReasonNoSlot, schema.ReasonNoWorker, schema.ReasonNoHealthyWorker, behindTurn, behindLaunch,
}

// Backlog counts the messages that the agent has not been handed. It also says when the
// first of them was admitted, and what they wait for.
func (s *State) Backlog() (count int, oldest time.Time, reason schema.Reason) {
	activity := &s.Activity
	for i := range s.Jobs {
		job, turn := &s.Jobs[i], activity.Turn
		if job.isMessage() && (turn == nil || job.Key != turn.Key && turn.steer(job.Key) == nil) {
			count, oldest = count+1, cmp.Or(oldest, job.QueuedAt)
		}
	}
	switch {
	case activity.Reason == schema.ReasonNoSlot, activity.Reason == schema.ReasonNoWorker,
		activity.Reason == schema.ReasonNoHealthyWorker:
		return count, oldest, activity.Reason
	case activity.Turn != nil || activity.Compacting:
		return count, oldest, behindTurn
	default:
		return count, oldest, behindLaunch
	}
}

func (m *Machine) enqueue(job Job) Job {
	m.state.Activity.LastKey++
	job.Key, job.QueuedAt = m.state.Activity.LastKey, m.now.UTC()
	m.state.Jobs = append(m.state.Jobs, job)
	if m.leaving == schema.ReasonParked {
		m.leaving = ""
	}
	return job
}

func (m *Machine) dequeue(key uint64) {
	take(&m.state.Jobs, func(j Job) bool { return j.Key == key })
}

// advanceQueue begins the next job, or the launch that it needs.
func (m *Machine) advanceQueue() bool {
	paused := m.state.Activity.Turn != nil
	switch {
	case !paused && len(m.state.Jobs) > 0 && m.finishWithoutAgent(m.state.Jobs[0]):
		return true
	case !paused && len(m.state.Jobs) > 0 && m.state.Jobs[0].spends() && m.overBudget() != nil:
		m.drop(m.state.Jobs[0], m.overBudget())
		return true
	case !m.wantsAgent():
		m.owner.FailedOn = nil
		if m.process.phase == starting {
			m.kill(nil)
		}
		if m.process.phase == off && !m.wantsSlot() {
			m.process = process{}
		}
		return false
	case m.process.phase == off && m.process.grant != nil && !m.files.saving:
		m.launch()
	case m.process.phase != ready || !m.process.blockedAt.IsZero() || len(m.state.Jobs) == 0:
	case m.process.refused:
		m.kill(errRolledBack)
	case paused:
		m.continueTurn()
	case m.state.Jobs[0].isWake() && m.now.Before(m.gatherUntil):
	case m.state.Jobs[0].isMessage():
		m.startTurn(m.state.Jobs[0])
	default:
		return m.startControl(m.state.Jobs[0])
	}
	return false
}

// drop finishes a job that has not been begun, because of err or, if that is
// nil, because it was cancelled.
func (m *Machine) drop(job Job, err *schema.Error) {
	switch {
	case job.isWake():
		m.dropWake(job, err)
	case job.isMessage():
		m.endMessage(job, outcome{cancelled: err == nil, err: err}.event(), nil)
	case err == nil:
		m.finishControl(job, schema.OutcomeRejected, schema.Errorf(schema.CodeCancelled, "the session was stopped first"))
	default:
		m.finishControl(job, schema.OutcomeFailed, err)
	}
}

// endMessage gives a message its one ending.
func (m *Machine) endMessage(job Job, ending schema.Event, patch *Patch) {
	if ending.Error != nil && ending.Error.Code == schema.CodeRequiredTerminalExited {
		ending.Resource = m.state.endedTerminal(agentScreen)
	}
	m.emitFor(job, ending)
	m.dequeue(job.Key)
	m.state.Activity.Failure = ending.Error
	m.handOver(job, ending, patch)
}
