package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/schema"
)

func finishedTurn(id string, generation int) WorkTurn {
	text := fmt.Sprintf("done: finished %s with generation %d\n", id, generation)
	return WorkTurn{Ending: schema.Event{Type: schema.EventResponseCompleted, Turn: id, Text: text}, Prompt: "do " + id, Shown: []string{""}}
}

// soundTurn follows the finished turn t1, and a turn t2 that was cut in the middle of its work.
func soundTurn() WorkTurn {
	turn := finishedTurn("t3", 5)
	turn.Shown = []string{"do t1\ndone: finished t1 with generation 2\ndo t2\ndo t3\n"}
	turn.Inspections = []Inspection{{
		Commits: []string{"t1", "start"}, Files: []string{"t2", "t1"}, Folders: []string{"src-4"},
		Databases: []Database{{Name: "a.db", Integrity: "ok", Commits: 8, Acknowledged: 7, Turns: []string{"t1"}}},
		Blocks:    []int{3, 3, 2}, Stamp: 2,
	}}
	return turn
}

func checkAfterALoss(t *testing.T, turn WorkTurn) error {
	t.Helper()
	checker := WorkChecker{HasModel: true}
	check(t, checker.Check(finishedTurn("t1", 2)))
	checker.Recovered()
	check(t, checker.Check(WorkTurn{
		Ending:      schema.Event{Type: schema.EventResponseFailed, Turn: "t2", Error: &schema.Error{Code: schema.CodeWorkerLost}},
		Inspections: soundTurn().Inspections,
	}))
	return checker.Check(turn)
}

func TestTheWorkCheckerFindsWhatIsTornLostLockedOrForgotten(t *testing.T) {
	check(t, checkAfterALoss(t, soundTurn()))
	for want, damage := range map[string]func(*WorkTurn, *Inspection){
		"git fsck says":               func(_ *WorkTurn, i *Inspection) { i.Fsck = "missing blob" },
		"git is left locked":          func(_ *WorkTurn, i *Inspection) { i.Locks = []string{".git/index.lock"} },
		"the moved folder is there":   func(_ *WorkTurn, i *Inspection) { i.Folders = []string{"src-3", "src-4"} },
		"integrity_check of a.db":     func(_ *WorkTurn, i *Inspection) { i.Databases[0].Integrity = "row 1 missing from index" },
		"part of a transaction":       func(_ *WorkTurn, i *Inspection) { i.Databases[0].Balance = 5 },
		"had acknowledged 9":          func(_ *WorkTurn, i *Inspection) { i.Databases[0].Acknowledged = 9 },
		"newer than an earlier one":   func(_ *WorkTurn, i *Inspection) { i.Blocks = []int{2, 3, 2} },
		"though 3 was whole":          func(_ *WorkTurn, i *Inspection) { i.Stamp = 3 },
		"back at generation 1":        func(_ *WorkTurn, i *Inspection) { i.Stamp = 1 },
		"lost: the files":             func(_ *WorkTurn, i *Inspection) { i.Files = []string{"t2"} },
		"lost: the commits":           func(_ *WorkTurn, i *Inspection) { i.Commits = []string{"start"} },
		"lost: the rows in a.db":      func(_ *WorkTurn, i *Inspection) { i.Databases[0].Turns = nil },
		"completed turns, from t1 on": func(_ *WorkTurn, i *Inspection) { *i = Inspection{Blank: true} },
		"not inspected":               func(w *WorkTurn, _ *Inspection) { w.Inspections = nil },
		"not shown the prompt of t1":  func(w *WorkTurn, _ *Inspection) { w.Shown = append(w.Shown, "do t3") },
		"not shown the answer of t1":  func(w *WorkTurn, _ *Inspection) { w.Shown = []string{"done: finished t1 with generation 2\ndo t1"} },
		"no call of the model":        func(w *WorkTurn, _ *Inspection) { w.Shown = nil },
		"git gc failed":               func(w *WorkTurn, _ *Inspection) { w.Ending.Text = "git gc failed" },
		"failed for no fault":         func(w *WorkTurn, _ *Inspection) { w.Ending.Type = schema.EventResponseFailed },
	} {
		turn := soundTurn()
		damage(&turn, &turn.Inspections[0])
		if err := checkAfterALoss(t, turn); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFullDiskExcusesFailedWorkButNotAForgottenTurn(t *testing.T) {
	checker := WorkChecker{HasModel: true}
	failed := finishedTurn("t1", 1)
	failed.Ending.Text = "no space left"
	failed.DiskFull = true
	check(t, checker.Check(failed))

	next := finishedTurn("t2", 1)
	next.DiskFull = true
	if err := checker.Check(next); err == nil || !strings.Contains(err.Error(), "not shown the prompt of t1") {
		t.Fatalf("got %v", err)
	}
}
