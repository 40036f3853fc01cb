package session

import (
	"slices"
	"time"

	"github.com/drover/drover/schema"
)

const (
	// maxEnded is how many ended terminals a lookup can still find.
	maxEnded = 16
	// attention is how long one Attended keeps a session from being parked.
	attention = 30 * time.Second
)

var agentScreen = schema.TerminalName{Terminal: schema.TerminalAgent}.ResourceID()

// terminalWork is what a terminal's effect under way does.
type terminalWork int

const (
	opening terminalWork = iota + 1
	closing
	moving
)

func (w Waiter) isForTerminal() bool { return w.Terminal != schema.TerminalName{} }

func (w Waiter) opens() bool { return w.isForTerminal() && w.Command == schema.CommandTerminalOpen }

func (w Waiter) opensScreen() bool { return w.opens() && w.Terminal.Terminal == schema.TerminalAgent }

func (t Terminal) isAuxiliary() bool { return t.ID != agentScreen }

func (s *State) terminal(id string) *Terminal {
	if i := slices.IndexFunc(s.Terminals.Live, func(t Terminal) bool { return t.ID == id }); i >= 0 {
		return new(s.Terminals.Live[i])
	}
	return nil
}

func (s *State) endedTerminal(id string) *schema.Resource {
	if i := slices.IndexFunc(s.Terminals.Ended, func(r schema.Resource) bool { return r.ID == id }); i >= 0 {
		return new(s.Terminals.Ended[i])
	}
	return nil
}

func (s *State) hasAuxiliary() bool {
	return slices.ContainsFunc(s.Terminals.Live, Terminal.isAuxiliary)
}

// RequireTerminal says why the terminal with that id is not running, if it is not.
func (s *State) RequireTerminal(id string) *schema.Error {
	switch {
	case s.terminal(id) != nil:
		return nil
	case s.endedTerminal(id) != nil:
		return schema.Errorf(schema.CodeTerminalExited, "%s has ended (%s)", id, s.endedTerminal(id).Exit.Reason)
	default:
		return schema.Errorf(schema.CodeUnknownTerminal, "%s was never opened", id)
	}
}

// Resources answers a query. A session with no workspace has no primary environment.
func (s *State) Resources(query schema.ResourcesQuery, hasWorkspace bool) []schema.Resource {
	all := []schema.Resource{}
	if hasWorkspace {
		all = append(all, schema.Resource{ID: schema.PrimaryEnvironment, Type: schema.ResourceEnvironment})
	}
	for _, t := range s.Terminals.Live {
		if all = append(all, t.Resource); t.Environment != schema.PrimaryEnvironment && t.Environment != "" {
			all = append(all, schema.Resource{ID: t.Environment, Type: schema.ResourceEnvironment})
		}
	}
	if query.ID != "" {
		all = append(all, s.Terminals.Ended...)
	}
	return slices.DeleteFunc(all, func(r schema.Resource) bool {
		return query.Type != "" && query.Type != r.Type || query.ID != "" && query.ID != r.ID
	})
}

// UseTerminal is the agent's own terminal_open or terminal_close. Unless it is refused,
// an Answered with its ID follows.
type UseTerminal struct {
	ID      string
	Command schema.CommandName
	Name    schema.TerminalName
}

//nolint:unparam // a Request has an answer
func (u UseTerminal) answer(m *Machine) (_ struct{}, err *schema.Error) {
	if err = m.requireAgent(); err == nil {
		err = m.admitTerminal(Waiter{Ref: Ref{ID: u.ID, Command: u.Command}, Terminal: u.Name}, &m.process.grant.Offer)
	}
	return struct{}{}, err
}

// admitTerminal queues a command. Those for one terminal are done in order.
func (m *Machine) admitTerminal(waiter Waiter, offer *schema.Offer) *schema.Error {
	waiter.Terminal = waiter.Terminal.WithDefault()
	id := waiter.Terminal.ResourceID()
	switch live := m.state.terminal(id); {
	case live != nil && live.Name != waiter.Terminal.Terminal:
		return schema.Errorf(schema.CodeInvalid, "the id %s belongs to a terminal named %q", id, live.Name)
	case len(m.state.Activity.Waiters) >= schema.MaxQueued:
		return schema.Errorf(schema.CodeQueueFull, "%d commands are under way already", schema.MaxQueued)
	case waiter.opens() && live == nil && offer != nil && offer.CheckTerminal(waiter.Terminal) != nil:
		return offer.CheckTerminal(waiter.Terminal)
	case waiter.Command == schema.CommandTerminalClose && live == nil && m.terminals[id] == 0:
		m.cancelTerminalCommands(func(w Waiter) bool { return w.Terminal.ResourceID() == id })
	}
	m.state.Activity.Waiters = append(m.state.Activity.Waiters, waiter)
	if m.leaving == schema.ReasonParked {
		m.leaving = ""
	}
	return nil
}

// cancelTerminalCommands rejects the matching ones that have not been begun.
func (m *Machine) cancelTerminalCommands(match func(Waiter) bool) {
	first := map[string]bool{}
	for _, w := range m.takeWaiters(func(w Waiter) bool {
		id := w.Terminal.ResourceID()
		// What is under way for a live terminal is its end, and no open.
		begun := !first[id] && m.terminals[id] != 0 && (!w.opens() || m.state.terminal(id) == nil)
		first[id] = true
		return w.isForTerminal() && !begun && match(w)
	}) {
		m.answer(result(w.Ref, schema.OutcomeRejected, schema.Errorf(schema.CodeCancelled, "a later command ended the terminal first")), w.Ref)
	}
}

// nextFor returns the first command that waits for a terminal.
func (m *Machine) nextFor(id string) (Waiter, bool) {
	for _, w := range m.state.Activity.Waiters {
		if w.isForTerminal() && w.Terminal.ResourceID() == id {
			return w, true
		}
	}
	return Waiter{}, false
}

func (m *Machine) answerTerminal(w Waiter, outcome schema.Outcome, err *schema.Error) {
	m.takeWaiters(func(other Waiter) bool { return other == w })
	event := result(w.Ref, outcome, err)
	if live := m.state.terminal(w.Terminal.ResourceID()); live != nil && err == nil {
		event.Resource = &live.Resource
	}
	m.answer(event, w.Ref)
}

// answerNext answers the first command for a terminal, if it is of that name.
func (m *Machine) answerNext(id string, command schema.CommandName, err *schema.Error) {
	if w, found := m.nextFor(id); found && w.Command == command && err == nil {
		m.answerTerminal(w, schema.OutcomeApplied, nil)
	} else if found && w.Command == command {
		m.answerTerminal(w, schema.OutcomeFailed, err)
	}
}

// advanceTerminals goes on beside any turn, and reports whether it has moved.
func (m *Machine) advanceTerminals() bool {
	if m.transfer.phase != 0 {
		return m.advanceTransfer()
	}
	for _, w := range m.state.Activity.Waiters {
		id := w.Terminal.ResourceID()
		if first, _ := m.nextFor(id); w.isForTerminal() && w == first && m.terminals[id] == 0 && m.beginTerminal(w, id) {
			return true
		}
	}
	return false
}

func (m *Machine) beginTerminal(w Waiter, id string) bool {
	live := m.state.terminal(id) != nil
	// A drain waits for the turn, and the turn for its own tool.
	byTurn := w.CommandSeq == 0 && m.state.Activity.Turn != nil
	switch {
	case w.opens() && !byTurn && m.stopping():
		return false // the stop will close one that runs now
	case id == agentScreen && (m.process.phase == dying || m.process.phase == starting && w.opens()):
		return false
	case w.Command == schema.CommandTerminalTransfer:
		m.beginTransfer(w)
	case w.opens() == live:
		m.answerTerminal(w, schema.OutcomeNoop, nil)
	case !w.opens():
		m.closeTerminal(id)
	case m.process.grant == nil || m.leaving != "" && !byTurn || m.stopping():
		return false
	case m.process.grant.Offer.CheckTerminal(w.Terminal) != nil:
		m.answerTerminal(w, schema.OutcomeRejected, m.process.grant.Offer.CheckTerminal(w.Terminal))
	case id == agentScreen || m.files.saving:
		return false
	case len(m.state.Terminals.Live)+len(m.terminals) >= schema.MaxTerminals:
		m.answerTerminal(w, schema.OutcomeRejected, schema.Errorf(schema.CodeQueueFull, "a session has at most %d terminals", schema.MaxTerminals))
	default:
		m.holdFiles()
		m.terminals[id] = opening
		m.effect(OpenTerminal{Launch{Profile: m.state.Profile, Saved: m.state.Saved}, w.Terminal, w.Size})
	}
	return true
}

func (m *Machine) closeTerminal(id string) {
	if id == agentScreen {
		m.terminals[id] = closing
		m.quitAgent()
	} else if m.terminals[id] != closing && m.terminals[id] != moving {
		m.terminals[id] = closing
		m.effect(CloseTerminal{id})
	}
}

// closeAuxiliaries works towards having none, but for one that is being
// transferred, and reports whether that is so.
func (m *Machine) closeAuxiliaries() (closed bool) {
	var ids []string
	for _, t := range m.state.Terminals.Live {
		ids = append(ids, t.ID)
	}
	for _, w := range m.state.Activity.Waiters {
		if id := w.Terminal.ResourceID(); m.terminals[id] != 0 {
			ids = append(ids, id)
		}
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == agentScreen || m.terminals[id] == moving })
	for _, id := range ids {
		m.closeTerminal(id)
	}
	return len(ids) == 0
}

func (o TerminalOpened) applyTo(m *Machine) {
	id := o.Name.ResourceID()
	switch {
	case id == agentScreen && m.process.phase != starting:
	case o.Error != nil:
		delete(m.terminals, id)
		m.answerNext(id, schema.CommandTerminalOpen, o.Error)
	default:
		if m.terminals[id] == opening {
			delete(m.terminals, id)
		}
		m.addTerminal(o.Name, o.Program, schema.PrimaryEnvironment)
		if id != agentScreen {
			m.answerNext(id, schema.CommandTerminalOpen, nil)
		}
	}
}

func (m *Machine) addTerminal(name schema.TerminalName, program schema.Exit, environment string) {
	name, id := name.WithDefault(), name.ResourceID()
	if !m.working() && !m.files.saving {
		m.files.savedAt = m.now
	}
	if m.process.grant.Offer.NoWorkspace {
		environment = ""
	}
	resource := schema.Resource{
		ID: id, Type: schema.ResourceTerminal, Name: name.Terminal, Key: name.Key, Environment: environment,
		Link: schema.ConsoleLink(m.owner.Console, m.owner.Session, id),
	}
	terminals := &m.state.Terminals
	take(&terminals.Ended, func(r schema.Resource) bool { return r.ID == id })
	terminals.Live = append(slices.Clip(terminals.Live), Terminal{resource, program})
	m.state.Activity.Stopped, m.quietSince = false, m.now
	m.emit(schema.Event{Type: schema.EventResourceCreated, Resource: &resource})
}

func (e TerminalEnded) applyTo(m *Machine) {
	if m.terminals[e.ID] == closing && e.Error != nil {
		m.process.survived = e.Error
	}
	if m.terminals[e.ID] != moving {
		delete(m.terminals, e.ID)
	}
	if m.removeTerminal(e.ID, e.Exit) {
		m.files.stale, m.quietSince = m.files.held, m.now
		m.answerNext(e.ID, schema.CommandTerminalClose, e.Error)
	}
}

func (m *Machine) removeTerminal(id string, exit schema.Exit) (wasLive bool) {
	terminals := &m.state.Terminals
	for _, t := range take(&terminals.Live, func(t Terminal) bool { return t.ID == id }) {
		if exit.Program == "" {
			exit.Program, exit.Arguments, exit.Folder = t.Program.Program, t.Program.Arguments, t.Program.Folder
		}
		t.Exit = &exit
		terminals.Ended = append(slices.Clone(terminals.Ended[max(0, len(terminals.Ended)+1-maxEnded):]), t.Resource)
		m.emit(schema.Event{Type: schema.EventResourceDeleted, Resource: &t.Resource})
		wasLive = true
	}
	return wasLive
}

// removeTerminals is for those whose end nobody will report.
func (m *Machine) removeTerminals(reason schema.ExitReason) {
	for _, t := range m.state.Terminals.Live {
		m.removeTerminal(t.ID, schema.Exit{Reason: reason})
	}
	clear(m.terminals)
}

func (Attended) applyTo(m *Machine) {
	if len(m.state.Terminals.Live) > 0 {
		m.quietSince, m.attendedUntil = m.now, m.now.Add(attention)
	}
}
