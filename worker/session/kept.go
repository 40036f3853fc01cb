package session

import (
	"fmt"
	"reflect"

	"github.com/drover/drover/schema"
)

// minKeptSize is the least that a list's unchanged elements must take for a record to leave them out.
// Below it the list is written whole, which keeps an ordinary log in format 1.
const minKeptSize = 8 << 10

// Kept lets a record replace a part without repeating the large elements of its lists.
// Each field is the order of one list: for each element its index in the last state's list,
// or -1 for the next element that the record itself has. If a field is empty, the record has that list whole.
type Kept struct {
	Approvals []int `json:"approvals,omitempty"`
	Waiters   []int `json:"waiters,omitempty"`
	Children  []int `json:"children,omitempty"`
	Inbox     []int `json:"inbox,omitempty"`
	Requests  []int `json:"requests,omitempty"`
	Outbox    []int `json:"outbox,omitempty"`
	Signals   []int `json:"signals,omitempty"`
	Ended     []int `json:"ended,omitempty"`
}

const notKept = -1

// keptList is one of a record's lists, beside the same list in the state that the record follows.
type keptList interface {
	omitKept()
	restoreKept() error
}

type listPair[T any] struct {
	before []T
	list   *[]T
	order  *[]int
}

func pair[T any](before []T, list *[]T, order *[]int) keptList {
	return listPair[T]{before, list, order}
}

// lists returns those of the record's lists that Kept covers.
func (r *Record) lists(before *State) (lists []keptList) {
	if part := r.Activity; part != nil {
		lists = append(lists,
			pair(before.Activity.Approvals, &part.Approvals, &r.Kept.Approvals),
			pair(before.Activity.Waiters, &part.Waiters, &r.Kept.Waiters))
	}
	if part := r.Family; part != nil {
		lists = append(lists,
			pair(before.Family.Children, &part.Children, &r.Kept.Children),
			pair(before.Family.Inbox, &part.Inbox, &r.Kept.Inbox),
			pair(before.Family.Requests, &part.Requests, &r.Kept.Requests))
	}
	if part := r.Post; part != nil {
		lists = append(lists, pair(before.Post.Outbox, &part.Outbox, &r.Kept.Outbox))
	}
	if part := r.Waits; part != nil {
		lists = append(lists, pair(before.Waits.Signals, &part.Signals, &r.Kept.Signals))
	}
	if part := r.Terminals; part != nil {
		lists = append(lists, pair(before.Terminals.Ended, &part.Ended, &r.Kept.Ended))
	}
	return lists
}

func (p listPair[T]) omitKept() {
	var order []int
	var added []T
	// The machine never reorders a list, so each search starts after the last match.
	next, keptSize := 0, 0
	for i := range *p.list {
		element, index := &(*p.list)[i], next
		for index < len(p.before) && !reflect.DeepEqual(&p.before[index], element) {
			index++
		}
		if index == len(p.before) {
			order = append(order, notKept)
			added = append(added, *element)
			continue
		}
		order = append(order, index)
		next = index + 1
		if keptSize < minKeptSize {
			data, _ := schema.Encode(element) // it is in the log already
			keptSize += len(data)
		}
	}
	if keptSize >= minKeptSize {
		*p.list, *p.order = added, order
	}
}

func (p listPair[T]) restoreKept() error {
	if len(*p.order) == 0 {
		return nil
	}
	added := *p.list
	whole := make([]T, 0, len(*p.order))
	for _, index := range *p.order {
		switch {
		case index == notKept && len(added) > 0:
			whole = append(whole, added[0])
			added = added[1:]
		case index >= 0 && index < len(p.before):
			whole = append(whole, p.before[index])
		default:
			return fmt.Errorf("a record keeps element %d of a list of %d", index, len(p.before))
		}
	}
	*p.list = whole
	return nil
}
