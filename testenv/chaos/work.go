package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/schema"
)

// Inspection is what testdata/work.py found in a workspace, before it changed anything.
type Inspection struct {
	// Blank says that the workspace was never set up. Nothing else is filled in then.
	Blank bool `json:"blank"`
	// Fsck is what git fsck complained of.
	Fsck  string   `json:"fsck"`
	Locks []string `json:"locks"`
	// Commits and Files are the turns that have a commit, and a file with the right content.
	Commits []string `json:"commits"`
	Files   []string `json:"files"`
	// Folders are the names under which the folder that is always being moved was found.
	Folders   []string   `json:"folders"`
	Databases []Database `json:"databases"`
	// Blocks has the generation of each block of a large file, which is rewritten from
	// its start. Stamp is written to another file once a generation is whole.
	Blocks []int `json:"blocks"`
	Stamp  int   `json:"stamp"`
}

// Database is the part of an Inspection for one SQLite database.
type Database struct {
	Name      string `json:"name"`
	Integrity string `json:"integrity"`
	// Balance is a sum that every transaction leaves at 0.
	Balance int `json:"balance"`
	// Commits is counted in the database. Acknowledged is noted in another file after each commit.
	Commits      int      `json:"commits"`
	Acknowledged int      `json:"acknowledged"`
	Turns        []string `json:"turns"`
}

// WorkTurn is a turn of the realistic workload that has ended.
type WorkTurn struct {
	Ending schema.Event
	// Prompt is the message's text.
	Prompt string
	// Inspections are those that were made during the turn.
	Inspections []Inspection
	// Shown has the conversation of each call of the model in the turn. It is empty for a shell.
	Shown []string
	// DiskFull says that some worker's disk was full during the turn.
	DiskFull bool
}

var finishedLine = regexp.MustCompile(`finished (\S+) with generation (\d+)`)

// Finished reports whether the turn completed and its script succeeded. It also
// returns the generation in which that left the large file.
func (t WorkTurn) Finished() (generation int, finished bool) {
	match := finishedLine.FindStringSubmatch(t.Ending.Text)
	if t.Ending.Type != schema.EventResponseCompleted || match == nil || match[1] != t.Ending.Turn {
		return 0, false
	}
	generation, _ = strconv.Atoi(match[2]) // it is digits
	return generation, true
}

// WorkChecker follows one session of the realistic workload, turn by turn.
type WorkChecker struct {
	// HasModel says that the session's turns call the model.
	HasModel bool

	// said holds the prompt and the answer of each completed turn.
	said []utterance
	// finished are the turns whose work must never be lost.
	finished   []string
	generation int
	// inspectionDue says that the session has recovered since its files were last inspected.
	inspectionDue bool
}

type utterance struct{ what, text string }

// Recovered notes that the session has lost a worker.
func (c *WorkChecker) Recovered() { c.inspectionDue = true }

// Check reports every promise that the session's next turn shows to be broken.
func (c *WorkChecker) Check(turn WorkTurn) error {
	var breaches []error
	for _, inspection := range turn.Inspections {
		breaches = append(breaches, checkConsistency(inspection), c.checkKept(inspection))
	}
	for _, conversation := range turn.Shown {
		breaches = append(breaches, c.checkShown(conversation))
	}
	breaches = append(breaches, c.checkEnding(turn))
	if err := errors.Join(breaches...); err != nil {
		return fmt.Errorf("session %s, turn %s: %w", turn.Ending.Session, turn.Ending.Turn, err)
	}
	return nil
}

// checkEnding wants a reason for a turn that did not finish, and remembers what the turn promised.
func (c *WorkChecker) checkEnding(turn WorkTurn) error {
	ending := turn.Ending
	if ending.Error != nil && ending.Error.Code == schema.CodeWorkerLost {
		return nil // its inspections came before the recovery
	}
	if len(turn.Inspections) > 0 {
		c.inspectionDue = false
	}
	if ending.Type == schema.EventResponseCompleted {
		c.said = append(c.said,
			utterance{"the prompt of " + ending.Turn, turn.Prompt},
			utterance{"the answer of " + ending.Turn, strings.TrimSpace(ending.Text)})
	}
	generation, finished := turn.Finished()
	if finished {
		c.finished = append(c.finished, ending.Turn)
		c.generation = generation
	}
	switch {
	case !finished && !turn.DiskFull:
		outcome := fmt.Sprintf("%s (%v) %.600q", ending.Type, ending.Error, ending.Text)
		return fmt.Errorf("the work failed for no fault that was made: %s", outcome)
	case finished && c.inspectionDue:
		return errors.New("the files were not inspected after a recovery")
	case finished && c.HasModel && len(turn.Shown) == 0:
		return errors.New("no call of the model was seen")
	default:
		return nil
	}
}

// checkConsistency looks for signs that the files never were like this at one instant,
// and for what keeps git from working.
func checkConsistency(found Inspection) error {
	if found.Blank {
		return nil
	}
	var breaches []error
	torn := func(format string, args ...any) {
		breaches = append(breaches, fmt.Errorf("torn: "+format, args...))
	}
	if found.Fsck != "" {
		torn("git fsck says %.600q", found.Fsck)
	}
	if len(found.Folders) != 1 {
		torn("the moved folder is there as %q", found.Folders)
	}
	for _, db := range found.Databases {
		switch {
		case db.Integrity != "ok":
			torn("integrity_check of %s says %.600q", db.Name, db.Integrity)
		case db.Balance != 0:
			torn("%s holds part of a transaction", db.Name)
		case db.Commits < db.Acknowledged:
			torn("%s has %d commits, but its writer had acknowledged %d", db.Name, db.Commits, db.Acknowledged)
		}
	}
	newestFirst := func(a, b int) int { return cmp.Compare(b, a) }
	if !slices.IsSortedFunc(found.Blocks, newestFirst) {
		torn("the large file has a block that is newer than an earlier one: %v", slices.Compact(slices.Clone(found.Blocks)))
	}
	if oldest := slices.Min(found.Blocks); oldest < found.Stamp {
		torn("the large file has a block of generation %d, though %d was whole", oldest, found.Stamp)
	}
	if len(found.Locks) > 0 {
		breaches = append(breaches, fmt.Errorf("git is left locked by %q", found.Locks))
	}
	return errors.Join(breaches...)
}

// checkKept looks for the work of every finished turn.
func (c *WorkChecker) checkKept(found Inspection) error {
	var breaches []error
	want := func(what string, turns []string) {
		missing := slices.DeleteFunc(slices.Clone(c.finished), func(turn string) bool { return slices.Contains(turns, turn) })
		if len(missing) > 0 {
			breaches = append(breaches, fmt.Errorf("lost: the %s of %d completed turns, from %s on", what, len(missing), missing[0]))
		}
	}
	want("files", found.Files)
	want("commits", found.Commits)
	for _, db := range found.Databases {
		want("rows in "+db.Name, db.Turns)
	}
	if found.Stamp < c.generation {
		breaches = append(breaches, fmt.Errorf("lost: the large file is back at generation %d from %d", found.Stamp, c.generation))
	}
	return errors.Join(breaches...)
}

// checkShown looks for every completed turn, in order, in what the model was given.
func (c *WorkChecker) checkShown(conversation string) error {
	for _, said := range c.said {
		_, rest, found := strings.Cut(conversation, said.text)
		if !found {
			return fmt.Errorf("forgotten: the model was not shown %s in its place", said.what)
		}
		conversation = rest
	}
	return nil
}
