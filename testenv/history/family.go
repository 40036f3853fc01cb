package history

import (
	"errors"
	"fmt"
	"slices"

	"github.com/drover/drover/schema"
)

// task is a child's id and the id of one of its turns.
type task struct{ child, turn string }

// family is what one session has seen of its children.
type family struct {
	open map[task]bool
	// promised are the children whose last result was interim.
	promised map[string]bool
	// unheard are the results that have had no wake, and may not have been read.
	unheard []uint64
	// lastRead is the last output of a tool.
	lastRead uint64
	stopped  map[task]bool
}

// CheckFamilies reports each task that does not have exactly one result, as the child's
// turn ended, and each result that nothing has followed. All work must be over.
func CheckFamilies(events []schema.Event) error {
	var faults []error
	endings, results, whole := map[task]schema.Event{}, map[task]schema.Event{}, map[string]bool{}
	families, deleted := map[string]*family{}, map[string]bool{}
	for _, event := range events {
		f := families[event.Session]
		if event.Type == schema.EventSessionCreated || event.Type == schema.EventSessionDeleted || f == nil {
			f = &family{open: map[task]bool{}, promised: map[string]bool{}, stopped: map[task]bool{}}
			families[event.Session], whole[event.Session] = f, event.Type == schema.EventSessionCreated
			deleted[event.Session] = deleted[event.Session] || event.Type == schema.EventSessionDeleted
		}
		if event.Child != nil && event.Child.Deleted {
			deleted[event.Child.ID] = true
		}
		if event.Type.IsEnding() && event.Parent != "" {
			endings[task{event.Session, event.Turn}] = event
		}
		if event.Type == schema.EventChildCompleted && event.Task != "" {
			results[task{event.Child.ID, event.Task}] = event
		}
		if fault := f.take(event); fault != "" && whole[event.Session] {
			faults = append(faults, fmt.Errorf("session %s, event %d (%s %s): %s", event.Session, event.Seq, event.Type, event.Task, fault))
		}
	}
	for id, f := range families {
		for t := range f.open {
			faults = append(faults, fmt.Errorf("session %s: task %s of %s has no result", id, t.turn, t.child))
		}
		for child := range f.promised {
			faults = append(faults, fmt.Errorf("session %s: %s never followed up its interim result", id, child))
		}
		if len(f.unheard) > 0 {
			faults = append(faults, fmt.Errorf("session %s: the results %d were left without a wake", id, f.unheard))
		}
	}
	for t, result := range results {
		// A child that was deleted may have been erased before its result was out.
		if ending, ran := endings[t]; whole[t.child] && !deleted[t.child] && (ran || result.Error == nil) &&
			("response."+string(result.Status) != string(ending.Type) || result.Output != ending.Text) {
			faults = append(faults, fmt.Errorf("session %s, event %d: the result is not the ending of %s in %s", result.Session, result.Seq, t.turn, t.child))
		}
	}
	return errors.Join(faults...)
}

func (f *family) take(event schema.Event) string {
	switch {
	case event.Type == schema.EventChildUpdated && event.Task != "":
		f.open[task{event.Child.ID, event.Task}] = true
	case event.Type == schema.EventChildCompleted:
		return f.takeResult(event)
	case event.Type == schema.EventMessageAccepted && event.Actor == schema.ActorInbox:
		f.unheard = nil
	case event.Type == schema.EventResponseCompleted:
		// The turn may have read those that came before one of its tool calls.
		f.unheard = slices.DeleteFunc(f.unheard, func(seq uint64) bool { return seq < f.lastRead })
	case event.Item != nil && event.Item.Type == schema.ItemCallOutput:
		f.lastRead = event.Seq
	case event.Command == schema.CommandStop && event.Outcome != schema.OutcomeDuplicate || event.Type == schema.EventSessionStopped:
		f.unheard = nil
		clear(f.promised)
		for t := range f.open {
			f.stopped[t] = true
		}
	}
	return ""
}

func (f *family) takeResult(event schema.Event) string {
	t := task{event.Child.ID, event.Task}
	quiet := f.stopped[t] || event.FollowUp && !f.promised[t.child]
	if !event.FollowUp && !f.open[t] {
		return "the task was never given, or has a result already"
	}
	delete(f.open, t)
	if delete(f.promised, t.child); !quiet {
		if f.unheard = append(f.unheard, event.Seq); event.Interim {
			f.promised[t.child] = true
		}
	}
	return ""
}
