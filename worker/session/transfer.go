package session

import (
	"cmp"
	"time"

	"github.com/drover/drover/schema"
)

// A transfer is between two sessions of one worker. The target first promises to
// take the terminal, and starts nothing until it has. So a refusal changes nothing.
// None of this is logged before it is done: a crash ends the terminal in any case.

type transferPhase int

const (
	asking transferPhase = iota + 1
	packing
	handing
	// expecting is the target's.
	expecting
)

type transfer struct {
	phase  transferPhase
	waiter Waiter
}

// Cargo is a terminal on its way to another session.
type Cargo struct {
	Terminal Terminal
	// Whole says that the sandbox and the files come along.
	Whole bool
	// The rest is how the source and its agent stand.
	profile      Profile
	conversation string
	base         string
	blockedAt    time.Time
	background   bool
	ownSubagents bool
}

// Transfer asks the target for its promise. Promised answers it.
type Transfer struct {
	To    string
	Cargo Cargo
}

// Promised is the target's word.
type Promised struct{ Error *schema.Error }

// HandOver follows a promise, and gives the terminal away unless it is CalledOff.
type HandOver struct{ CalledOff bool }

// HandedOver answers a HandOver. With an Error the terminal has been ended.
type HandedOver struct{ Error *schema.Error }

// Expect asks the target for its promise, which holds until an Adopt or a Forget.
type Expect struct {
	Cargo Cargo
	// Grant is for the target's own agent.
	Grant Granted
}

// Adopt gives the target its terminal. The answer is the token for its files.
type Adopt Expect

// Forget frees a target of its promise.
type Forget struct{}

func (Transfer) isEffect() {}
func (HandOver) isEffect() {}

// Moving reports that the agent's events must be held back, as they may turn out to
// be another session's.
func (m *Machine) Moving() bool {
	return m.transfer.phase != 0 && m.transfer.waiter.Terminal.Terminal == schema.TerminalAgent
}

func (m *Machine) beginTransfer(w Waiter) {
	id, activity := w.Terminal.ResourceID(), &m.state.Activity
	err := m.state.RequireTerminal(id)
	switch {
	case err != nil:
	case w.To == m.owner.Session:
		err = schema.Errorf(schema.CodeInvalid, "the terminal is in session %q already", w.To)
	case id == agentScreen && !m.process.grant.Sandboxed:
		err = schema.Errorf(schema.CodeUnsupported, "an agent without a sandbox knows its files by their paths, and cannot move")
	case m.leaving != "" || m.stopping() || m.process.grant.Sandboxed && (len(m.state.Jobs) > 0 || activity.Turn != nil ||
		len(activity.Approvals) > 0 || activity.Compacting || m.process.phase == starting):
		err = schema.Errorf(schema.CodeBusy, "the session is at work in the terminal's sandbox")
	}
	if err != nil {
		m.answerTerminal(w, schema.OutcomeRejected, err)
		return
	}
	m.terminals[id], m.transfer = moving, transfer{asking, w}
	m.effect(Transfer{w.To, Cargo{
		*m.state.terminal(id), m.process.grant.Sandboxed, m.state.Profile, m.state.Saved.Conversation, m.state.Saved.Base, m.process.blockedAt, activity.Background,
		activity.OwnSubagents,
	}})
}

func (m *Machine) endTransfer(outcome schema.Outcome, err *schema.Error) {
	w := m.transfer.waiter
	delete(m.terminals, w.Terminal.ResourceID())
	m.transfer = transfer{}
	m.answerTerminal(w, outcome, err)
}

func (p Promised) applyTo(m *Machine) {
	if p.Error != nil {
		m.endTransfer(schema.OutcomeRejected, p.Error)
		return
	}
	m.transfer.phase, m.files.stale, m.files.failure = packing, m.files.held, nil
}

// advanceTransfer leaves the sandbox to the one terminal, and saves the files that
// the source keeps.
func (m *Machine) advanceTransfer() bool {
	if m.transfer.phase != packing {
		return false
	}
	id := m.transfer.waiter.Terminal.ResourceID()
	err := m.state.RequireTerminal(id)
	if err == nil && m.process.grant.Sandboxed {
		if id != agentScreen {
			m.kill(schema.Errorf(schema.CodeCancelled, "the sandbox went to another session"))
		}
		if !m.closeAuxiliaries() || m.process.phase == dying || !m.flushFiles() {
			return false
		}
		err = m.files.failure
	}
	if m.effect(HandOver{CalledOff: err != nil}); err != nil {
		m.endTransfer(schema.OutcomeFailed, err)
		return true
	}
	m.transfer.phase = handing
	return false
}

func (h HandedOver) applyTo(m *Machine) {
	outcome, exit := schema.OutcomeApplied, schema.Exit{Reason: schema.ExitTransferred}
	if h.Error != nil {
		outcome, exit.Reason = schema.OutcomeFailed, schema.ExitClosed
	}
	m.removeTerminal(m.transfer.waiter.Terminal.ResourceID(), exit)
	if m.process.grant.Sandboxed {
		m.process, m.files, m.state.Saved.Token, m.state.Activity.Background = process{}, files{}, "", false
		m.state.Activity.OwnSubagents = false
		m.leaving = cmp.Or(m.leaving, schema.ReasonParked)
	}
	m.endTransfer(outcome, h.Error)
}

//nolint:unparam // a Request has an answer
func (e Expect) answer(m *Machine) (_ struct{}, err *schema.Error) {
	own, theirs, id := m.state.Profile.Settings, e.Cargo.profile.Settings, e.Cargo.Terminal.ID
	refuse := func(format string, args ...any) *schema.Error {
		return schema.Errorf(schema.CodeInvalid, "session %q "+format, append([]any{m.owner.Session}, args...)...)
	}
	_, awaited := m.nextFor(id)
	switch {
	case !m.state.Exists():
		err = UnknownSession(m.owner.Session)
	case m.state.terminal(id) != nil || awaited:
		err = refuse("has a terminal %s already", id)
	case m.transfer.phase != 0 || m.leaving == schema.ReasonDrained || m.stopping() || len(m.state.Terminals.Live) >= schema.MaxTerminals:
		err = schema.Errorf(schema.CodeBusy, "session %q cannot take a terminal now", m.owner.Session)
	case !e.Cargo.Whole && e.Grant.Sandboxed:
		err = refuse("has a sandbox, and the terminal runs outside it")
	case !e.Cargo.Whole:
	case own.Agent != theirs.Agent || own.Workspace.Path != theirs.Workspace.Path || own.Workspace.Git != theirs.Workspace.Git:
		err = refuse("has another agent or workspace than the terminal's sandbox")
	case m.state.HasWork() || m.process.warm || m.state.Saved.Holder != "" || len(m.state.Saved.Layers) > 0:
		err = refuse("has processes or files of its own, so it cannot take the terminal's sandbox")
	}
	if err == nil {
		m.transfer, m.leaving = transfer{phase: expecting}, ""
	}
	return struct{}{}, err
}

func (a Adopt) answer(m *Machine) (token string, err *schema.Error) {
	if m.transfer.phase != expecting {
		return "", UnknownSession(m.owner.Session)
	}
	t, environment := a.Cargo.Terminal, "environment_"+a.Cargo.Terminal.ID
	m.transfer, m.process.grant, m.process.denied = transfer{}, cmp.Or(m.process.grant, &a.Grant), ""
	m.state.Spending.Ceiling = m.process.grant.Offer.Budget
	if a.Cargo.Whole {
		m.holdFiles()
		m.state.Saved.Base, m.files.stale, environment = a.Cargo.base, true, schema.PrimaryEnvironment
	}
	if t.ID == agentScreen {
		profile, theirs := m.state.Profile, a.Cargo.profile
		profile.Settings.Model, profile.Settings.Effort, profile.PlanMode = theirs.Settings.Model, theirs.Settings.Effort, theirs.PlanMode
		m.update(profile, "")
		m.process.phase, m.state.Saved.Conversation = ready, a.Cargo.conversation
		m.process.blockedAt, m.state.Activity.Background = a.Cargo.blockedAt, a.Cargo.background
		m.state.Activity.OwnSubagents = a.Cargo.ownSubagents
	}
	m.addTerminal(schema.TerminalName{Terminal: t.Name, Key: t.Key}, t.Program, environment)
	return m.state.Saved.Token, nil
}

func (Forget) applyTo(m *Machine) {
	if m.transfer.phase == expecting {
		m.transfer = transfer{}
	}
}
