package chaos

import (
	"errors"

	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/schema"
)

// maxWakes is how often a result is announced to turns that fail.
const maxWakes = 3

var (
	// rootPattern matches a root's id, with which its descendants' begin.
	rootPattern = regexp.MustCompile(`^tree_[^-]*`)
	readPattern = regexp.MustCompile(`<result session=\\?"([\w-]+)`)
)

// rootOf is empty for a session that is in no tree.
func rootOf(session string) string { return rootPattern.FindString(session) }

// checkTrees covers what history.CheckFamilies cannot know. Each task writes a word of
// its own to its root's witness, and one for shell then prints that word. Every agent reads
// its inbox when it is woken. In a tree that was sent a stop or a delete, things may be
// left undone, but nothing may be done twice.
func checkTrees(r Record) error {
	var breaches []error
	disturbed, deleted := map[string]bool{}, map[string]bool{}
	for _, command := range r.Commands {
		if command.Name == schema.CommandStop || command.Name == schema.CommandDelete {
			disturbed[rootOf(command.Session)] = true
		}
		deleted[command.Session] = deleted[command.Session] || command.Name == schema.CommandDelete
	}
	for root, words := range r.Witness {
		s := session{id: root, witness: words}
		for i, word := range words {
			if rootOf(root) != "" && s.runs(word) > 1 && slices.Index(words, word) == i {
				s.breach("task %s ran %d times", word, s.runs(word))
			}
		}
		breaches = append(breaches, s.breaches...)
	}
	members := map[string]*member{}
	for _, event := range r.Events {
		root := rootOf(event.Session)
		if root == "" {
			continue
		}
		if members[event.Session] == nil || event.Type == schema.EventSessionDeleted {
			members[event.Session] = &member{session: session{id: event.Session, witness: r.Witness[root]}, calls: map[string]string{}}
		}
		members[event.Session].take(event)
	}
	for id, m := range members {
		if m.exists && deleted[rootOf(id)] {
			m.breach("it outlived the deletion of its root")
		}
		if !disturbed[rootOf(id)] {
			m.checkNothingLeft()
		}
		breaches = append(breaches, m.breaches...)
	}
	return errors.Join(breaches...)
}

// member is a session of a tree.
type member struct {
	session
	exists bool
	// inbox has the results that no completed turn has read, oldest first.
	inbox []*result
	// calls has the tools' names by call id.
	calls map[string]string
	// asked counts the calls of sys_wait, granted those that are known to have succeeded.
	asked, granted, fired int
}

type result struct {
	seq   uint64
	child string
	wakes int
	// read says that the running turn was given it.
	read bool
}

func (m *member) take(event schema.Event) {
	switch {
	case event.Type == schema.EventSessionCreated:
		m.exists = true
	case event.Type == schema.EventChildCompleted:
		m.inbox = append(m.inbox, &result{seq: event.Seq, child: event.Child.ID})
		m.checkResult(event)
	case event.Type == schema.EventMessageAccepted && event.Actor == schema.ActorInbox:
		for _, r := range m.inbox {
			r.wakes++
		}
	case event.Type == schema.EventMessageAccepted && event.Actor == schema.ActorWait:
		if m.fired++; m.fired > m.asked {
			m.breach("event %d ends a wait that is over, or was never begun", event.Seq)
		}
	case event.Item != nil:
		m.takeItem(event.Seq, *event.Item)
	case event.Type == schema.EventResponseCompleted:
		m.inbox = slices.DeleteFunc(m.inbox, func(r *result) bool { return r.read })
	case event.Type.IsEnding(), names(event, schema.LostTurn):
		// A turn that goes on after a crash may have lost what it had read, with its files.
		for _, r := range m.inbox {
			r.read = false
		}
		if err := event.Error; err != nil && err.Code != schema.CodeWorkerLost && err.Code != schema.CodeWorkerDrained {
			m.breach("turn %s failed for no fault that was made: %v", event.Turn, err)
		}
	}
}

func (m *member) checkResult(event schema.Event) {
	if event.Child.Agent != "shell" || event.Status != schema.TaskCompleted {
		return
	}
	if m.runs(strings.TrimSpace(event.Output)) == 0 {
		m.breach("event %d is the result %q of a task that never ran", event.Seq, event.Output)
	}
	if event.PatchBlob == nil {
		m.breach("event %d has no patch: %s", event.Seq, event.PatchError)
	}
}

func (m *member) takeItem(seq uint64, item schema.Item) {
	if item.Type == schema.ItemCall {
		if m.calls[item.CallID] = item.Name; strings.HasSuffix(item.Name, "sys_wait") {
			m.asked++
		}
	}
	switch tool := m.calls[item.CallID]; {
	case item.Type != schema.ItemCallOutput || item.IsError:
	case strings.HasSuffix(tool, "sys_wait"):
		m.granted++
	case strings.HasSuffix(tool, "sys_read_inbox"):
		for _, match := range readPattern.FindAllStringSubmatch(item.Output, -1) {
			if i := slices.IndexFunc(m.inbox, func(r *result) bool { return r.child == match[1] && !r.read }); i >= 0 {
				m.inbox[i].read = true
			} else {
				m.breach("event %d gives a result of %s that was read before", seq, match[1])
			}
		}
	}
}

func (m *member) checkNothingLeft() {
	for _, r := range m.inbox {
		if r.wakes < maxWakes {
			m.breach("no completed turn read the result in event %d, which had %d wakes", r.seq, r.wakes)
		}
	}
	if m.fired < m.granted {
		m.breach("%d of its %d waits never ended", m.granted-m.fired, m.granted)
	}
}
