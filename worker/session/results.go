package session

import (
	"slices"

	"github.com/drover/drover/schema"
)

func result(ref Ref, outcome schema.Outcome, err *schema.Error) schema.Event {
	return schema.Event{
		Type: schema.EventCommandResult, ID: ref.ID, Command: ref.Command, CommandSeq: ref.CommandSeq, Actor: ref.Actor,
		Outcome: outcome, Error: err,
	}
}

func duplicate(ref Ref, original schema.Original) schema.Event {
	event := result(ref, schema.OutcomeDuplicate, nil)
	event.Original = &original
	return event
}

// answer gives an admitted command its one result, and the repeats that waited
// for it theirs.
func (m *Machine) answer(event schema.Event, ref Ref) {
	if ref.CommandSeq == 0 {
		if ref.ID != "" {
			m.effect(Answered{ref.ID, event.Error})
		}
		return
	}
	original := schema.Original{Outcome: event.Outcome, Seq: m.emit(event)}
	if ref.Digest == "" {
		return
	}
	rejected := event.Outcome == schema.OutcomeRejected
	if !rejected {
		m.state.remember(Receipt{ref.ID, ref.Digest, original, ref.Command == schema.CommandDelete})
	}
	for _, repeat := range m.takeWaiters(func(w Waiter) bool { return w.Repeat && w.ID == ref.ID }) {
		if rejected {
			m.emit(result(repeat.Ref, schema.OutcomeRejected, event.Error))
		} else {
			m.emit(duplicate(repeat.Ref, original))
		}
	}
}

// answerRepeat deals with a command whose id is in use, and reports whether it is.
func (m *Machine) answerRepeat(ref Ref) bool {
	if ref.Digest == "" {
		return false
	}
	first, found := m.firstUse(ref.ID)
	switch {
	case !found:
		return false
	case first.Digest != ref.Digest:
		m.emit(result(ref, schema.OutcomeRejected, schema.Errorf(schema.CodeIDConflict, "id %q was used for another command", ref.ID)))
	case first.Seq != 0:
		m.emit(duplicate(ref, first.Original))
	case len(m.state.Activity.Waiters) >= schema.MaxQueued:
		m.emit(result(ref, schema.OutcomeRejected, schema.Errorf(schema.CodeQueueFull, "too many repeats wait for the result of %q", ref.ID)))
	default:
		m.state.Activity.Waiters = append(m.state.Activity.Waiters, Waiter{Ref: ref, Repeat: true})
	}
	return true
}

// firstUse finds the command that has an id. Its Seq is 0 while it has no result.
func (m *Machine) firstUse(id string) (Receipt, bool) {
	for _, job := range m.state.Jobs {
		if job.ID == id {
			return Receipt{Digest: job.Digest, Original: schema.Original{Outcome: schema.OutcomeAccepted, Seq: job.AcceptedSeq}}, true
		}
	}
	for _, waiter := range m.state.Activity.Waiters {
		if waiter.ID == id {
			return Receipt{Digest: waiter.Digest}, true
		}
	}
	if i := slices.IndexFunc(m.state.Receipts, func(r Receipt) bool { return r.ID == id }); i >= 0 {
		return m.state.Receipts[i], true
	}
	return Receipt{}, false
}

func (m *Machine) takeWaiters(match func(Waiter) bool) []Waiter {
	return take(&m.state.Activity.Waiters, match)
}

// take moves the matching elements out of a list.
func take[T any](list *[]T, match func(T) bool) (taken []T) {
	var kept []T
	for _, element := range *list {
		if match(element) {
			taken = append(taken, element)
		} else {
			kept = append(kept, element)
		}
	}
	*list = kept
	return taken
}

func every[T any](T) bool { return true }
