package session

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/drover/drover/schema"
)

var errStorageFull = schema.Errorf(schema.CodeStorageFull, "the broker's storage is nearly full; delete sessions or give it more")

func (c Command) applyTo(m *Machine) {
	ref := Ref{ID: c.ID, Command: c.Name, CommandSeq: c.Seq, Actor: c.Actor, Digest: c.Digest}
	if c.ID == "" {
		ref.ID, ref.Digest = c.DefaultID, ""
	}
	if c.Error == nil && m.answerRepeat(ref) {
		return
	}
	if c.Offer != nil && m.state.Exists() && m.process.grant == nil {
		m.state.Spending.Ceiling = c.Offer.Budget
	}
	err := c.Error
	if err == nil {
		err = m.admit(ref, c)
	}
	if err != nil {
		m.emit(result(ref, schema.OutcomeRejected, err))
	} else if m.state.Exists() {
		m.state.Activity.ActiveAt = m.now.UTC()
	}
}

// admit changes nothing if it returns an error.
func (m *Machine) admit(ref Ref, c Command) *schema.Error {
	if c.StorageFull && slices.Contains([]schema.CommandName{schema.CommandCreate, schema.CommandMessage, schema.CommandCompact}, c.Name) {
		return errStorageFull
	}
	switch command := c.Command.(type) {
	case *schema.Create:
		return m.admitCreate(ref, command.Settings, c)
	case *schema.Message:
		return m.admitMessage(ref, command, c)
	case *schema.Delete:
		m.admitDelete(ref)
		return nil
	}
	if !m.state.Exists() {
		return UnknownSession(m.owner.Session)
	}
	switch command := c.Command.(type) {
	case *schema.Interrupt:
		return m.admitInterrupt(ref, command.Turn)
	case *schema.Stop:
		m.admitStop(ref)
	case *schema.Approval:
		return m.admitApproval(ref, command, "")
	case *schema.Signal:
		return m.admitSignal(ref, command)
	case *schema.TerminalOpen:
		return m.admitTerminal(Waiter{Ref: ref, Terminal: command.TerminalName, Size: command.Size}, c.Offer)
	case *schema.TerminalClose:
		return m.admitTerminal(Waiter{Ref: ref, Terminal: command.TerminalName}, c.Offer)
	case *schema.TerminalTransfer:
		return m.admitTerminal(Waiter{Ref: ref, Terminal: command.TerminalName, To: command.To}, c.Offer)
	case *schema.Update:
		if c.Offer != nil && c.Offer.CheckCeiling(command.Budget) != nil {
			return c.Offer.CheckCeiling(command.Budget)
		}
		profile := m.state.Profile
		command.ApplyTo(&profile.Settings)
		m.answer(result(ref, m.update(profile, ref.Actor), nil), ref)
	default:
		return m.admitControl(controlJob(ref, command), c.Offer)
	}
	return nil
}

// UnknownSession is the error for a session that does not exist.
func UnknownSession(id string) *schema.Error {
	return schema.Errorf(schema.CodeUnknownSession, "there is no session %q", id)
}

func (m *Machine) admitCreate(ref Ref, settings schema.Settings, c Command) *schema.Error {
	outcome := schema.OutcomeNoop
	if !m.state.Exists() {
		if err := m.create(c.origin(settings), c.Offer, ref.Actor); err != nil {
			return err
		}
		outcome = schema.OutcomeApplied
	} else if !maps.EqualFunc(fields(c.origin(settings).Settings), fields(m.state.Profile.Settings), slices.Equal) {
		return schema.Errorf(schema.CodeInvalid, "session %q exists, with other settings", m.owner.Session)
	}
	m.answer(result(ref, outcome, nil), ref)
	return nil
}

// origin is what the session begins as if the command creates it with these settings.
func (c Command) origin(settings schema.Settings) Origin {
	if c.Fork != nil {
		return *c.Fork
	}
	return Origin{Settings: c.Offer.Complete(settings)}
}

// create changes nothing if it returns an error.
func (m *Machine) create(origin Origin, offer *schema.Offer, actor string) *schema.Error {
	settings := origin.Settings
	switch {
	case settings.Agent == "":
		return schema.Errorf(schema.CodeUnknownSession, `there is no session %q; give "agent" to create it`, m.owner.Session)
	case offer == nil:
		return schema.Errorf(schema.CodeUnknownAgent, "no worker offers the agent %q", settings.Agent)
	case offer.Check(settings) != nil:
		return offer.Check(settings)
	case offer.CheckCeiling(settings.Budget) != nil:
		return offer.CheckCeiling(settings.Budget)
	}
	m.state.Profile = Profile{CreatedAt: m.now.UTC(), After: m.seq, Settings: settings, Ancestors: origin.Ancestors, Prologue: origin.Prologue}
	m.state.Saved = origin.Saved
	m.state.Saved.ContextAfter, m.state.Saved.ReplayAfter = m.seq, 0
	m.emit(schema.Event{Type: schema.EventSessionCreated, Settings: &settings, Actor: actor, Parent: m.state.Profile.parent()})
	m.emit(schema.Event{Type: schema.EventSessionClaimed, Worker: m.owner.Worker})
	return nil
}

// update replaces the profile, and says whether that changed it.
func (m *Machine) update(profile Profile, actor string) schema.Outcome {
	if reflect.DeepEqual(profile, m.state.Profile) {
		return schema.OutcomeNoop
	}
	m.state.Profile = profile
	m.emit(schema.Event{Type: schema.EventSessionUpdated, Settings: &profile.Settings, PlanMode: &profile.PlanMode, Actor: actor})
	return schema.OutcomeApplied
}

// ignoredSettings names the settings that a message brings to a session that
// has its own, or rejects those that would make it another session.
func (m *Machine) ignoredSettings(settings schema.Settings) ([]string, *schema.Error) {
	if reflect.ValueOf(settings).IsZero() {
		return nil, nil
	}
	given, own := fields(settings), fields(m.state.Profile.Settings)
	for _, name := range []string{"agent", "workspace", "fork_of"} {
		if given[name] != nil && !slices.Equal(given[name], own[name]) {
			return nil, schema.Errorf(schema.CodeInvalid, "session %q has another %s than %s", m.owner.Session, name, given[name])
		}
		delete(given, name)
	}
	return slices.Sorted(maps.Keys(given)), nil
}

// fields returns the settings that are set, by their names on the wire.
func fields(settings schema.Settings) (set map[string]json.RawMessage) {
	data, _ := schema.Encode(settings) // they were decoded from JSON
	_ = json.Unmarshal(data, &set)
	return set
}
