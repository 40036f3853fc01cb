package chaos

import (
	"slices"
	"strings"

	"github.com/drover/drover/schema"
)

// fate is what is known of a turn's line in the ledger.
type fate int

const (
	// unknown is a line that may not have been written, or whose loss was named.
	unknown fate = iota
	// written is a line of a cut turn that no listing has shown yet.
	written
	kept
	gone
)

// turn is one that was handed to the agent.
type turn struct {
	id   string
	fate fate
	// settled says that its ending came after a checkpoint.
	settled bool
}

// checkTurns follows the ledger through the session's events.
func (s *session) checkTurns() {
	var turns []*turn
	accepted := map[string]uint64{}
	var turnNamed bool
	for _, event := range s.events {
		switch {
		case event.Type == schema.EventSessionDeleted:
			turns = nil
		case event.Outcome == schema.OutcomeAccepted:
			accepted[event.Turn] = event.CommandSeq
		case event.Type == schema.EventResponseCreated:
			t := &turn{id: event.Turn}
			if s.runs(t.id) > s.erasedRuns(t.id) {
				t.fate = written
			}
			turns, turnNamed = append(turns, t), false
		case event.Type == schema.EventSessionRecovered:
			turnNamed = turnNamed || names(event, schema.LostTurn)
			if names(event, schema.LostAgentState) && slices.ContainsFunc(turns, func(t *turn) bool { return t.fate == kept }) {
				s.breach("the agent's state was lost after a completed turn")
			}
			for _, t := range turns {
				if t.fate == written && !t.settled && names(event, schema.LostFiles) {
					t.fate = unknown
				}
			}
		case event.Type.IsEnding():
			s.checkCause(event, accepted[event.Turn], turnNamed)
			if len(turns) == 0 || turns[len(turns)-1].id != event.Turn {
				continue
			}
			t := turns[len(turns)-1]
			if t.settled = event.Error == nil || event.Error.Code != schema.CodeWorkerLost; event.Type == schema.EventResponseCompleted {
				t.fate = kept
				s.checkListing(turns, event)
			}
		}
	}
	s.checkWitness(turns)
}

func names(recovered schema.Event, kind schema.LossKind) bool {
	return slices.ContainsFunc(recovered.Lost, func(loss schema.Loss) bool { return loss.Kind == kind })
}

// checkCause wants a reason for each turn that did not complete.
func (s *session) checkCause(ending schema.Event, seq uint64, turnNamed bool) {
	switch {
	case ending.Type == schema.EventResponseCancelled:
		if !slices.ContainsFunc(s.events, func(e schema.Event) bool {
			return e.CommandSeq > seq && e.Outcome == schema.OutcomeApplied && e.Command != schema.CommandUpdate
		}) {
			s.breach("turn %s was cancelled, and no later command did that", ending.Turn)
		}
	case ending.Error == nil, ending.Error.Code == schema.CodeWorkerDrained:
	case ending.Error.Code != schema.CodeWorkerLost:
		s.breach("turn %s failed for no fault that was made: %v", ending.Turn, ending.Error)
	case !turnNamed:
		s.breach("turn %s was lost, and no session.recovered says so", ending.Turn)
	}
}

func (s *session) checkListing(turns []*turn, ending schema.Event) {
	lines := strings.Fields(ending.Text)
	for _, t := range turns {
		listed := len(lines) > 0 && lines[0] == t.id
		switch {
		case listed && t.fate == gone:
			s.breach("the line of %s came back in the listing of %s", t.id, ending.Turn)
		case !listed && slices.Contains(lines, t.id):
			s.breach("the listing of %s has %s doubled, out of order or from no turn", ending.Turn, lines[0])
			return
		case !listed && t.fate == kept:
			s.breach("the line of %s, which was completed or listed, is not in the listing of %s", t.id, ending.Turn)
		case !listed && t.fate == written:
			s.breach("the line of %s is not in the listing of %s, and no event names the loss", t.id, ending.Turn)
		}
		if t.fate = gone; listed {
			t.fate, lines = kept, lines[1:]
		}
	}
	if len(lines) > 0 {
		s.breach("the listing of %s has %s doubled, out of order or from no turn", ending.Turn, lines[0])
	}
}

// checkWitness compares what really ran with what the events say was handed over.
func (s *session) checkWitness(turns []*turn) {
	place, last := map[string]int{}, 0
	for i, t := range turns {
		place[t.id] = i + 1
	}
	for i, id := range s.witness {
		erased := s.erasedRuns(id)
		switch runs, allowed := s.runs(id), erased+min(place[id], 1); {
		case slices.Contains(s.witness[:i], id):
		case runs > allowed:
			s.breach("message %s ran %d times, and the events allow %d", id, runs, allowed)
		case erased == 0 && place[id] < last:
			s.breach("message %s ran after a later one", id)
		case erased == 0:
			last = place[id]
		}
	}
}

func (s *session) runs(id string) (count int) {
	for _, witnessed := range s.witness {
		if witnessed == id {
			count++
		}
	}
	return count
}

// erasedRuns is how often a message may have run before the session was deleted.
func (s *session) erasedRuns(id string) int {
	if slices.ContainsFunc(s.commands, func(c Command) bool { return c.ID == id && c.Seq < s.erasedBelow && !c.Bad }) {
		return 1
	}
	return 0
}
