package session

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/schema"
)

const (
	wakePrefix = "@wake-"
	// maxWakes is how often a result is announced to turns that fail.
	maxWakes = 3
	// gatherFor is how long a wake waits for the results of other open tasks.
	gatherFor = 250 * time.Millisecond
	// maxNamed is how many results a notice names.
	maxNamed = 8
)

// Entry is a result in the inbox. It leaves once the turn that read it has completed:
// with any other turn, what the agent read may be lost.
type Entry struct {
	// Seq is that of the event which holds the result.
	Seq    uint64        `json:"seq"`
	Child  string        `json:"child"`
	Title  string        `json:"title,omitempty"`
	Status schema.Status `json:"status"`
	// Blobs says that parts of it are stored with the child.
	Blobs bool `json:"blobs,omitempty"`
	// Announced says that no wake is due for it, and Wakes how many it has had.
	Announced bool `json:"announced,omitempty"`
	Wakes     int  `json:"wakes,omitempty"`
	// Turn is the running one, if that was woken for it or has Read it.
	Turn string `json:"turn,omitempty"`
	Read bool   `json:"read,omitempty"`
}

// MarkRead says that the agent is being given the results with these seqs.
type MarkRead struct{ Seqs []uint64 }

// MarkUnread takes a MarkRead back, since the agent may not have got its answer.
type MarkUnread MarkRead

func (u MarkUnread) applyTo(m *Machine) {
	for i, entry := range m.state.Family.Inbox {
		m.state.Family.Inbox[i].Read = entry.Read && !slices.Contains(u.Seqs, entry.Seq)
	}
}

func (e Entry) due() bool { return !e.Announced && !e.Read }

// Unread returns the results that wait, oldest first.
func (s *State) Unread() []Entry {
	return slices.DeleteFunc(slices.Clone(s.Family.Inbox), func(e Entry) bool { return e.Read })
}

func (j Job) isWake() bool { return strings.HasPrefix(j.ID, wakePrefix) }

func (m *Machine) enter(entry Entry) {
	family := &m.state.Family
	switch {
	case !slices.ContainsFunc(family.Children, Child.awaited):
		m.gatherUntil = time.Time{}
	case !slices.ContainsFunc(family.Inbox, Entry.due):
		m.gatherUntil = m.now.Add(gatherFor)
	}
	if entry.Announced {
		entry.Wakes = maxWakes
	}
	family.Inbox = append(family.Inbox, entry)
}

func (r MarkRead) answer(m *Machine) (left int, err *schema.Error) {
	if err := m.requireAgent(); err != nil {
		return 0, err
	}
	inbox, turn := &m.state.Family.Inbox, m.state.Activity.Turn
	given := func(e Entry) bool { return slices.Contains(r.Seqs, e.Seq) }
	if turn == nil {
		take(inbox, given)
	}
	for i, entry := range *inbox {
		if given(entry) {
			(*inbox)[i].Read, (*inbox)[i].Turn = true, turn.ID
		}
	}
	return len(m.state.Unread()), nil
}

// advanceInbox keeps one wake in the queue for as long as one is due, and reports
// whether it has changed the queue. The wake's text is written when its turn begins.
func (m *Machine) advanceInbox() bool {
	if len(m.state.Family.Inbox) == 0 && !slices.ContainsFunc(m.state.Jobs, Job.isWake) {
		return false
	}
	queue := m.state.queue()
	queued, due := slices.IndexFunc(queue, Job.isWake), slices.ContainsFunc(m.state.Family.Inbox, Entry.due)
	switch {
	case queued >= 0 && !due:
		m.dequeue(queue[queued].Key)
	case queued < 0 && due && m.state.Activity.Turn == nil && !m.stopping():
		m.enqueue(Job{Ref: Ref{ID: fmt.Sprint(wakePrefix, m.seq), Command: schema.CommandMessage, Actor: schema.ActorInbox}})
	default:
		return false
	}
	return true
}

// announce publishes a wake's message, and returns it.
func (m *Machine) announce(wake Job) string {
	var named []string
	for i, entry := range m.state.Family.Inbox {
		if !entry.due() {
			continue
		}
		m.state.Family.Inbox[i].Announced, m.state.Family.Inbox[i].Turn = true, wake.ID
		m.state.Family.Inbox[i].Wakes++
		if entry.Title != "" {
			entry.Child += fmt.Sprintf(" (%q)", schema.Clip(entry.Title, 80))
		}
		named = append(named, entry.Child+" "+string(entry.Status))
	}
	if more := len(named) - maxNamed; more > 0 {
		named = append(named[:maxNamed], fmt.Sprint(more, " more"))
	}
	waiting := "1 result waits"
	if count := len(m.state.Unread()); count > 1 {
		waiting = fmt.Sprint(count, " results wait")
	}
	notice := fmt.Sprintf("%sSub-agent %s. %s in your inbox: call sys_read_inbox.", fromHost, strings.Join(named, "; "), waiting)
	m.emitFor(wake, schema.Event{Type: schema.EventMessageAccepted, Content: schema.TextContent(notice)})
	return notice
}

// dropWake finishes a wake that has not been begun.
func (m *Machine) dropWake(wake Job, err *schema.Error) {
	if !slices.ContainsFunc(m.state.Family.Inbox, Entry.due) {
		m.dequeue(wake.Key)
		return
	}
	end := outcome{cancelled: err == nil, err: err}
	m.announce(wake)
	m.closeInbox(wake.ID, end)
	m.endMessage(wake, end.event(), nil)
}

// closeInbox settles the results that a turn has read or was woken for.
func (m *Machine) closeInbox(turn string, end outcome) {
	inbox, completed := &m.state.Family.Inbox, !end.cancelled && end.err == nil
	take(inbox, func(e Entry) bool { return e.Turn == turn && e.Read && completed })
	for i := range *inbox {
		if entry := &(*inbox)[i]; entry.Turn == turn {
			again := end.err != nil && (end.err.Retryable || end.err.Code == schema.CodeLaunchFailed || end.err.Code == schema.CodeRequiredTerminalExited)
			entry.Announced, entry.Turn, entry.Read = entry.Wakes >= maxWakes || entry.Wakes > 0 && !again, "", false
		}
	}
}
