// Package history checks what a fleet has published against Drover's promises.
package history

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
)

// Check reports every way in which the events, in the order that they were
// published, break a promise. All work must be over. A session's events may begin
// at its deletion or after a restore, but have no other gap.
func Check(events []schema.Event) error {
	var faults []error
	sessions := map[string]*session{}
	for _, event := range events {
		if event.Session == schema.InvalidSession {
			continue
		}
		s := sessions[event.Session]
		if s == nil {
			s = &session{erased: event.Seq != 1, last: schema.Event{Seq: event.Seq - 1}, turns: map[string]*turn{}, approvals: map[string]bool{}, terminals: map[string]bool{}}
			s.restored = store.HasJumped(event.Seq)
			sessions[event.Session] = s
		}
		if fault := s.take(event); fault != "" {
			faults = append(faults, fmt.Errorf("session %s, event %d (%s %s): %s", event.Session, event.Seq, event.Type, event.Turn, fault))
		}
		s.last = event
	}
	for id, s := range sessions {
		if fault := s.unfinished(); fault != "" {
			faults = append(faults, fmt.Errorf("session %s: %s", id, fault))
		}
	}
	return errors.Join(faults...)
}

type session struct {
	// erased holds until the deletion that explains why the first events are gone.
	erased bool
	// restored excuses the first events too, but then only the order of the rest is checked.
	restored bool
	last     schema.Event
	status   schema.Event
	// turns are those without an ending, and running is the one with the agent.
	turns   map[string]*turn
	running string
	// admitted and begun are the command sequences of the last such messages.
	admitted, begun uint64
	approvals       map[string]bool
	terminals       map[string]bool
	compacting      bool
}

type turn struct {
	commandSeq uint64
	created    bool
}

func (s *session) take(event schema.Event) string {
	switch {
	case event.Seq != s.last.Seq+1:
		return fmt.Sprintf("it follows event %d", s.last.Seq)
	case event.Epoch < s.last.Epoch:
		return "a stale owner wrote it"
	case event.Type == schema.EventSessionClaimed && event.Epoch == s.last.Epoch && s.last.Type != schema.EventSessionCreated:
		return "two owners share an epoch"
	case s.last.Type == schema.EventSessionReleased && event.Type != schema.EventSessionClaimed:
		return "it was written with no owner"
	case event.Type == schema.EventSessionDeleted:
		s.erased, s.status = false, schema.Event{}
		return s.unfinished()
	case s.erased:
		return ""
	case event.Type == schema.EventStatus:
		return s.takeStatus(event)
	case event.Type.Class() == schema.ClassResource:
		created := event.Type == schema.EventResourceCreated
		if created == s.terminals[event.Resource.ID] {
			return "a terminal is not created and deleted in turns"
		}
		s.terminals[event.Resource.ID] = created
		return ""
	case event.Type.Class() == schema.ClassApproval:
		return s.takeApproval(event)
	case strings.HasPrefix(string(event.Type), "response.compaction."):
		starts := event.Type == schema.EventCompactionStarted
		if starts == s.compacting {
			return "compactions do not start and end in pairs"
		}
		s.compacting = starts
		return ""
	default:
		return s.takeTurn(event)
	}
}

func (s *session) takeStatus(event schema.Event) string {
	before := s.status
	s.status = event
	switch resting := event.Status == schema.StatusIdle || event.Status == schema.StatusFailed; {
	case event.Status == before.Status && event.Reason == before.Reason:
		return "the status did not change"
	case resting && (len(s.turns) > 0 || len(s.approvals) > 0 || s.compacting):
		return "the session is at rest with work open"
	case event.Status == schema.StatusWaiting && event.Reason != schema.ReasonTerminal && len(s.approvals) == 0:
		return "the session waits for nothing"
	default:
		return ""
	}
}

func (s *session) takeApproval(event schema.Event) string {
	asked := event.Type == schema.EventApprovalRequested
	if asked == s.approvals[event.Request] {
		return "a request is not asked and resolved once each"
	}
	if s.approvals[event.Request] = true; !asked {
		delete(s.approvals, event.Request)
	}
	return ""
}

func (s *session) takeTurn(event schema.Event) string {
	t := s.turns[event.Turn]
	switch {
	case event.Outcome == schema.OutcomeAccepted:
		if t != nil {
			return "the message was accepted twice"
		}
		s.turns[event.Turn] = &turn{commandSeq: event.CommandSeq}
		before := s.admitted
		if s.admitted = event.CommandSeq; s.admitted <= before {
			return "the message was admitted out of order"
		}
	case event.Type == schema.EventMessageAccepted && slices.Contains([]string{schema.ActorParent, schema.ActorInbox, schema.ActorWait}, event.Actor):
		if s.turns[event.Turn] = (&turn{}); t != nil {
			return "the message was accepted twice"
		}
	case event.Type == schema.EventResponseCreated:
		return s.begin(event, t)
	case event.Type == schema.EventItemDone && event.Turn != s.running:
		return "the item is not of the running turn"
	case event.Type.IsEnding():
		if t == nil {
			return "the turn is not open"
		}
		if delete(s.turns, event.Turn); s.running == event.Turn {
			s.running = ""
		}
		if event.Type == schema.EventResponseCompleted && !t.created {
			return "the turn completed without having begun"
		}
		if (event.Error != nil) != (event.Type == schema.EventResponseFailed) {
			return "only a failed turn, and every one, has an error"
		}
	}
	return ""
}

func (s *session) begin(event schema.Event, t *turn) string {
	if t == nil && (strings.HasPrefix(event.Turn, "@agent-") || strings.HasPrefix(event.Turn, "@typed-")) {
		t = &turn{}
		s.turns[event.Turn] = t
	}
	if t == nil || t.created {
		return "the message was not waiting, so it reached the agent twice or never came"
	}
	t.created = true
	if event.SteeredInto != s.running {
		return fmt.Sprintf("turn %q is running", s.running)
	}
	if event.SteeredInto != "" {
		return ""
	}
	s.running = event.Turn
	if s.status.Status != schema.StatusRunning && s.status.Status != schema.StatusWaiting {
		return "the turn began while the session was " + string(s.status.Status)
	}
	if t.commandSeq != 0 && t.commandSeq < s.begun {
		return "the turn ran out of order"
	}
	s.begun = max(s.begun, t.commandSeq)
	return ""
}

func (s *session) unfinished() string {
	for id := range s.turns {
		return fmt.Sprintf("turn %q has no ending", id)
	}
	for id := range s.approvals {
		return fmt.Sprintf("request %q was never resolved", id)
	}
	switch status := s.status.Status; {
	case s.erased && !s.restored:
		return "its first events are missing"
	case s.compacting:
		return "a compaction never ended"
	case s.status.Reason == schema.ReasonChildren:
		return "it still waits for its children"
	case status != "" && status != schema.StatusIdle && status != schema.StatusFailed:
		return "it is still " + string(status)
	default:
		return ""
	}
}

// CheckResults reports the commands, of those with sequences 1 to last, that do
// not have exactly one result among the events. A result that is missing is
// excused if a later deletion may have erased it.
func CheckResults(events []schema.Event, last uint64) error { return checkResults(events, 1, last) }

func checkResults(events []schema.Event, first, last uint64) error {
	results := map[uint64]int{}
	var erasable uint64
	for _, event := range events {
		if event.Type == schema.EventCommandResult {
			results[event.CommandSeq]++
		}
		if event.Command == schema.CommandDelete && event.Outcome == schema.OutcomeApplied {
			erasable = max(erasable, event.CommandSeq)
		} else if event.Reason == schema.ReasonExpired {
			erasable = last
		}
	}
	var faults []error
	for seq := first; seq <= last; seq++ {
		if count := results[seq]; count > 1 || count == 0 && seq > erasable {
			faults = append(faults, fmt.Errorf("command %d has %d results", seq, count))
		}
	}
	return errors.Join(faults...)
}
