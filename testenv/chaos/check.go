// Package chaos runs a real fleet under load and faults, and checks what it did.
// The checker is here; the rig that feeds it is in the package's tests.
package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv/history"
)

// Command is one that the broker acknowledged.
//
// A message is a script that adds its id to the session's ledger, which is a file
// in the workspace, and then to the session's witness, which is outside and never
// rolled back. It ends by printing the ledger. Trees have no ledger: see checkTrees.
type Command struct {
	Seq     uint64
	Session string
	Name    schema.CommandName
	ID      string
	Text    string
	// Bad input must be rejected.
	Bad bool
}

// Record is all that is known of a run whose work is over. No session is deleted
// under more than one id.
type Record struct {
	Commands []Command
	// Events are those of the event stream, in its order.
	Events []schema.Event
	// Seen are events that clients were given while the run went on.
	Seen []schema.Event
	// Witness has, by session, the ids that scripts wrote.
	Witness map[string][]string
}

// Check reports every promise that the record shows to be broken.
func Check(r Record) error {
	sessions := map[string]*session{}
	of := func(id string) *session {
		if schema.ValidateSession(id) != nil {
			id = schema.InvalidSession
		}
		if sessions[id] == nil {
			sessions[id] = &session{id: id, witness: r.Witness[id]}
		}
		return sessions[id]
	}
	for _, command := range r.Commands {
		s := of(command.Session)
		s.commands = append(s.commands, command)
	}
	breaches := []error{history.Check(r.Events), history.CheckFamilies(r.Events), checkTrees(r)}
	answered := map[uint64]bool{}
	for _, event := range r.Events {
		s := of(event.Session)
		s.events = append(s.events, event)
		if event.Type != schema.EventCommandResult {
			continue
		}
		if answered[event.CommandSeq] {
			s.breach("command %d has more than one result", event.CommandSeq)
		}
		if answered[event.CommandSeq] = true; event.Command == schema.CommandDelete && event.Outcome == schema.OutcomeApplied {
			s.erasedBelow = event.CommandSeq
		}
	}
	for _, event := range r.Seen {
		of(event.Session).checkSeen(event)
	}
	for _, id := range slices.Sorted(maps.Keys(sessions)) {
		s := sessions[id]
		if s.checkResults(); id != schema.InvalidSession && rootOf(id) == "" {
			s.checkAdmission()
			s.checkTurns()
		}
		breaches = append(breaches, s.breaches...)
	}
	return errors.Join(breaches...)
}

type session struct {
	id       string
	commands []Command
	events   []schema.Event
	witness  []string
	// erasedBelow is the sequence of the delete that took effect.
	erasedBelow uint64
	breaches    []error
}

func (s *session) breach(format string, args ...any) {
	s.breaches = append(s.breaches, fmt.Errorf("session %s: %s", s.id, fmt.Sprintf(format, args...)))
}

func (s *session) checkResults() {
	results := map[uint64]schema.Event{}
	for _, event := range s.events {
		results[event.CommandSeq] = event
	}
	for _, command := range s.commands {
		switch result, found := results[command.Seq]; {
		case !found && command.Seq < s.erasedBelow:
		case !found:
			s.breach("command %d (%s %s) has no result", command.Seq, command.Name, command.ID)
		case command.ID != "" && result.ID != command.ID:
			s.breach("command %d (%s) has the result of %s", command.Seq, command.ID, result.ID)
		case command.Bad && result.Outcome != schema.OutcomeRejected:
			s.breach("command %d is bad input, and was %s", command.Seq, result.Outcome)
		case !command.Bad && result.Error != nil && !s.explains(result.Error.Code, command):
			s.breach("command %d (%s %s) was %s for no reason: %v", command.Seq, command.Name, command.ID, result.Outcome, result.Error)
		}
	}
}

// explains reports whether a command that is well formed can be refused so.
func (s *session) explains(code schema.Code, command Command) bool {
	return slices.ContainsFunc(s.commands, func(other Command) bool {
		return code == schema.CodeIDConflict && other.ID == command.ID && other.Text != command.Text
	}) || code == schema.CodeUnknownSession && command.Name != schema.CommandMessage && !s.existedAt(command.Seq)
}

func (s *session) existedAt(seq uint64) bool {
	return slices.ContainsFunc(s.events, func(e schema.Event) bool {
		return e.Outcome == schema.OutcomeAccepted && e.CommandSeq < seq
	})
}

// checkAdmission covers what is answered as it is admitted: order, repeats and text.
func (s *session) checkAdmission() {
	var last uint64
	taken := map[string]schema.Event{}
	for i, event := range s.events {
		switch {
		case event.Type == schema.EventSessionDeleted && slices.ContainsFunc(s.events[:i], func(e schema.Event) bool { return e.Type == schema.EventSessionCreated }):
			s.breach("its deletion left earlier events")
		case event.Type == schema.EventSessionDeleted:
			// A deletion forgets every id but its own.
			maps.DeleteFunc(taken, func(_ string, first schema.Event) bool { return first.Command != schema.CommandDelete })
		case event.Type == schema.EventMessageAccepted && !slices.ContainsFunc(s.commands, func(c Command) bool {
			return c.ID == event.Turn && c.Text == event.Content.Text()
		}):
			s.breach("message %s was changed", event.Turn)
		case event.Type != schema.EventCommandResult:
			continue
		}
		if event.Command == schema.CommandMessage || event.Command == schema.CommandUpdate {
			if event.CommandSeq < last {
				s.breach("command %d was admitted after command %d", event.CommandSeq, last)
			}
			last = event.CommandSeq
		}
		switch first, repeated := taken[event.ID]; {
		case event.Outcome == schema.OutcomeRejected || event.Outcome == "":
		case event.Outcome != schema.OutcomeDuplicate && repeated:
			s.breach("%s took effect twice", event.ID)
		case event.Outcome != schema.OutcomeDuplicate:
			taken[event.ID] = event
		case *event.Original != schema.Original{Outcome: first.Outcome, Seq: first.Seq}:
			s.breach("command %d is a duplicate of nothing", event.CommandSeq)
		}
	}
}

func (s *session) checkSeen(seen schema.Event) {
	i, found := slices.BinarySearchFunc(s.events, seen.Seq, func(e schema.Event, seq uint64) int { return cmp.Compare(e.Seq, seq) })
	if !found && i == 0 && s.erasedBelow > 0 {
		return
	}
	if !found || s.events[i].Type != seen.Type || s.events[i].Turn != seen.Turn || s.events[i].Text != seen.Text {
		s.breach("a client saw an event %d (%s %s) that the stream does not have", seen.Seq, seen.Type, seen.Turn)
	}
}
