package history

import (
	"strings"
	"testing"

	"github.com/drover/drover/schema"
)

type event = schema.Event

var (
	running  = event{Type: schema.EventStatus, Status: schema.StatusRunning}
	waiting  = event{Type: schema.EventStatus, Status: schema.StatusWaiting}
	idle     = event{Type: schema.EventStatus, Status: schema.StatusIdle}
	released = event{Type: schema.EventSessionReleased}
	deleted  = event{Type: schema.EventSessionDeleted}
	asked    = event{Type: schema.EventApprovalRequested, ApprovalRequest: schema.ApprovalRequest{Request: "r"}}
	resolved = event{Type: schema.EventApprovalResolved, ApprovalRequest: schema.ApprovalRequest{Request: "r"}}
	compacts = event{Type: schema.EventCompactionStarted}
)

func accepted(turn string, seq uint64) event {
	return event{Type: schema.EventCommandResult, Outcome: schema.OutcomeAccepted, Turn: turn, CommandSeq: seq}
}

func claimed(epoch uint64) event  { return event{Type: schema.EventSessionClaimed, Epoch: epoch} }
func created(turn string) event   { return event{Type: schema.EventResponseCreated, Turn: turn} }
func completed(turn string) event { return event{Type: schema.EventResponseCompleted, Turn: turn} }

func at(seq uint64, e event) event {
	e.Seq = seq
	return e
}

func expect(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestEachKindOfBrokenHistoryIsCaught(t *testing.T) {
	a, b := accepted("a", 1), accepted("b", 2)
	for _, test := range []struct {
		want   string
		events []event
	}{
		{"", []event{claimed(1), a, b, running, created("a"), asked, waiting, resolved, running, completed("a"), created("b"), completed("b"), idle, released, claimed(2)}},
		{"", []event{at(9, completed("erased")), deleted, a, running, created("a"), completed("a"), idle}},
		{"it follows event 1", []event{idle, at(3, released)}},
		{"it follows event 1", []event{idle, at(1, released)}},
		{"its first events are missing", []event{at(9, idle)}},
		{"a stale owner wrote it", []event{claimed(2), claimed(1)}},
		{"two owners share an epoch", []event{claimed(1), claimed(1)}},
		{"written with no owner", []event{released, idle}},
		{"the status did not change", []event{idle, idle}},
		{"at rest with work open", []event{a, idle}},
		{"waits for nothing", []event{waiting}},
		{"it is still running", []event{running}},
		{"accepted twice", []event{a, accepted("a", 2)}},
		{"admitted out of order", []event{b, a}},
		{"ran out of order", []event{a, b, running, created("b"), completed("b"), created("a")}},
		{"reached the agent twice", []event{a, running, created("a"), created("a")}},
		{`turn "a" is running`, []event{a, b, running, created("a"), created("b")}},
		{"began while the session was", []event{a, created("a")}},
		{"not of the running turn", []event{{Type: schema.EventItemDone, Turn: "a"}}},
		{"the turn is not open", []event{a, running, created("a"), completed("a"), completed("a")}},
		{"without having begun", []event{a, completed("a")}},
		{"has an error", []event{a, {Type: schema.EventResponseFailed, Turn: "a"}}},
		{"has no ending", []event{a}},
		{"has no ending", []event{a, deleted}},
		{"once each", []event{asked, resolved, resolved}},
		{"never resolved", []event{asked}},
		{"in pairs", []event{compacts, compacts}},
		{"never ended", []event{compacts}},
	} {
		var last event
		for i := range test.events {
			e := &test.events[i]
			if e.Seq == 0 {
				e.Seq = last.Seq + 1
			}
			if e.Epoch == 0 {
				e.Epoch = last.Epoch
			}
			last = *e
		}
		expect(t, Check(test.events), test.want)
	}
}

func TestEachCommandNeedsOneResultUnlessALaterDeleteErasedIt(t *testing.T) {
	a, b := accepted("a", 1), accepted("b", 2)
	erasure := event{Type: schema.EventCommandResult, Command: schema.CommandDelete, Outcome: schema.OutcomeApplied, CommandSeq: 2}
	expect(t, CheckResults([]event{a, b}, 2), "")
	expect(t, CheckResults([]event{erasure}, 2), "")
	expect(t, CheckResults([]event{b}, 2), "command 1 has 0 results")
	expect(t, CheckResults([]event{a, a, b}, 2), "command 1 has 2 results")
	expect(t, CheckResults([]event{erasure}, 3), "command 3 has 0 results")
}
