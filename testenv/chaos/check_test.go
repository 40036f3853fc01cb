package chaos

import (
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/schema"
)

// story writes the record of one session.
type story struct {
	Record
	seq, commandSeq uint64
}

func (s *story) emit(event schema.Event) {
	s.seq++
	event.Session, event.Seq = "s", s.seq
	s.Events = append(s.Events, event)
}

// publish adds a command and returns the start of its result.
func (s *story) publish(name schema.CommandName, id string) schema.Event {
	s.commandSeq++
	s.Commands = append(s.Commands, Command{Seq: s.commandSeq, Session: "s", Name: name, ID: id, Text: "script " + id})
	return schema.Event{Type: schema.EventCommandResult, Command: name, ID: id, CommandSeq: s.commandSeq}
}

func (s *story) do(name schema.CommandName, id string, outcome schema.Outcome) {
	result := s.publish(name, id)
	result.Outcome = outcome
	s.emit(result)
}

// begin hands a message over, and has its script write its line.
func (s *story) begin(id string) {
	result := s.publish(schema.CommandMessage, id)
	result.Outcome, result.Turn = schema.OutcomeAccepted, id
	s.emit(result)
	s.emit(schema.Event{Type: schema.EventMessageAccepted, Turn: id, Content: schema.TextContent("script " + id)})
	s.emit(schema.Event{Type: schema.EventStatus, Status: schema.StatusRunning})
	s.emit(schema.Event{Type: schema.EventResponseCreated, Turn: id})
	s.Witness["s"] = append(s.Witness["s"], id)
}

func (s *story) end(ending schema.Event) {
	s.emit(ending)
	s.emit(schema.Event{Type: schema.EventStatus, Status: schema.StatusIdle})
}

func (s *story) complete(id, listing string) {
	s.begin(id)
	s.end(schema.Event{Type: schema.EventResponseCompleted, Turn: id, Text: listing})
}

func (s *story) recover(kinds ...schema.LossKind) {
	recovered := schema.Event{Type: schema.EventSessionRecovered}
	for _, kind := range kinds {
		recovered.Lost = append(recovered.Lost, schema.Loss{Kind: kind})
	}
	s.emit(recovered)
}

// failB cuts a turn, b, after it has written its line.
func (s *story) failB(code schema.Code, lost ...schema.LossKind) {
	const id = "b"
	s.begin(id)
	s.recover(lost...)
	s.end(schema.Event{Type: schema.EventResponseFailed, Turn: id, Error: &schema.Error{Code: code}})
}

func (s *story) erase() {
	s.Events = nil
	s.do(schema.CommandDelete, "delete", schema.OutcomeApplied)
	s.emit(schema.Event{Type: schema.EventSessionDeleted})
}

func TestTheCheckerTellsBreachesFromWhatIsAllowed(t *testing.T) {
	const turn, files, lost = schema.LostTurn, schema.LostFiles, schema.CodeWorkerLost
	// Each story follows a completed turn, a.
	for name, test := range map[string]struct {
		tell func(s *story)
		want string
	}{
		"plain turns":           {func(s *story) { s.complete("b", "a b") }, ""},
		"a cut line that stays": {func(s *story) { s.failB(lost, turn); s.complete("c", "a b c") }, ""},
		"a loss that is named":  {func(s *story) { s.failB(lost, turn, files); s.complete("c", "a c") }, ""},
		"a loss that is named later": {func(s *story) {
			s.failB(lost, turn)
			s.recover(files)
			s.complete("c", "a c")
		}, ""},
		"a cut turn that never ran": {func(s *story) {
			s.failB(lost, turn)
			s.Witness["s"] = []string{"a"}
			s.complete("c", "a c")
		}, ""},
		"a message repeated across a delete": {func(s *story) { s.erase(); s.complete("a", "a") }, ""},
		"a stop that a delete answers, repeated": {func(s *story) {
			s.Events = nil
			s.do(schema.CommandStop, "x", schema.OutcomeApplied)
			answered := s.Events
			s.erase()
			s.Events = append(answered, s.Events...)
			s.do(schema.CommandStop, "x", schema.OutcomeNoop)
		}, ""},

		"a lost result":                {func(s *story) { s.publish(schema.CommandStop, "x") }, "has no result"},
		"a lost result after a delete": {func(s *story) { s.erase(); s.publish(schema.CommandStop, "x") }, "has no result"},
		"a lost result before another session's delete": {func(s *story) {
			s.publish(schema.CommandStop, "x")
			s.Commands[1].Session = "other"
			s.erase()
		}, "session other: command 2 (stop x) has no result"},
		"a second result": {func(s *story) {
			s.do(schema.CommandStop, "x", schema.OutcomeNoop)
			s.emit(s.Events[len(s.Events)-1])
		}, "more than one result"},
		"another command's result": {func(s *story) { s.Commands[0].ID = "x" }, "has the result of a"},
		"bad input that is taken":  {func(s *story) { s.Commands[0].Bad = true }, "is bad input"},
		"good input that is refused": {func(s *story) {
			s.do(schema.CommandStop, "x", schema.OutcomeRejected)
			s.Events[len(s.Events)-1].Error = &schema.Error{Code: schema.CodeUnknownSession}
		}, "for no reason"},
		"a missing ending": {func(s *story) { s.begin("b") }, "has no ending"},
		"commands out of order": {func(s *story) {
			early := s.publish(schema.CommandUpdate, "x")
			s.complete("b", "a b")
			s.emit(early)
		}, "command 2 was admitted after command 3"},
		"a retry that is taken": {func(s *story) { s.complete("a", "a a") }, "a took effect twice"},
		"a retried delete that is taken": {func(s *story) {
			s.erase()
			s.do(schema.CommandDelete, "delete", schema.OutcomeNoop)
		}, "delete took effect twice"},
		"a false duplicate": {func(s *story) {
			s.do(schema.CommandStop, "x", schema.OutcomeDuplicate)
			s.Events[len(s.Events)-1].Original = &schema.Original{Outcome: schema.OutcomeAccepted, Seq: 1}
		}, "duplicate of nothing"},
		"a changed message":       {func(s *story) { s.Commands[0].Text = "other" }, "was changed"},
		"a script that ran twice": {func(s *story) { s.Witness["s"] = []string{"a", "a"} }, "ran 2 times"},
		"a script with no turn":   {func(s *story) { s.Witness["s"] = []string{"a", "x"} }, "x ran 1 times, and the events allow 0"},
		"a stale owner's script":  {func(s *story) { s.complete("b", "a b"); slices.Reverse(s.Witness["s"]) }, "ran after a later one"},
		"an ending that was taken back": {func(s *story) {
			s.Seen = []schema.Event{{Session: "s", Seq: 5, Type: schema.EventResponseFailed, Turn: "a"}}
		}, "a client saw"},

		"a completed line that is lost": {func(s *story) { s.recover(files); s.complete("b", "b") }, "completed or listed"},
		"a lost conversation":           {func(s *story) { s.recover(schema.LostAgentState) }, "lost after a completed turn"},
		"a doubled line":                {func(s *story) { s.complete("b", "a b b") }, "doubled, out of order"},
		"lines out of order":            {func(s *story) { s.complete("b", "b a") }, "doubled, out of order"},
		"a deleted session's line":      {func(s *story) { s.erase(); s.complete("b", "a b") }, "from no turn"},
		"a line that comes back": {func(s *story) {
			s.failB(lost, turn, files)
			s.complete("c", "a c")
			s.complete("d", "a b c d")
		}, "came back"},
		"a silent loss of files":  {func(s *story) { s.failB(lost, turn); s.complete("c", "a c") }, "no event names the loss"},
		"a silent loss of a turn": {func(s *story) { s.failB(lost) }, "no session.recovered says so"},
		"a drained turn's line that is lost": {func(s *story) {
			s.failB(schema.CodeWorkerDrained)
			s.recover(files)
			s.complete("c", "a c")
		}, "no event names the loss"},
		"a failure with no cause": {func(s *story) { s.failB(schema.CodeAgentExited) }, "for no fault"},
		"a cancel with no cause": {func(s *story) {
			s.do(schema.CommandStop, "x", schema.OutcomeApplied)
			s.begin("b")
			s.end(schema.Event{Type: schema.EventResponseCancelled, Turn: "b"})
		}, "no later command did that"},
		"a delete that erases nothing": {func(s *story) {
			before := s.Events
			s.erase()
			s.Events = append(before, s.Events...)
		}, "left earlier events"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &story{Record: Record{Witness: map[string][]string{}}}
			s.emit(schema.Event{Type: schema.EventSessionCreated})
			s.complete("a", "a")
			test.tell(s)
			if err := Check(s.Record); (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
				t.Fatalf("got %v, want %q", err, test.want)
			}
		})
	}
}
