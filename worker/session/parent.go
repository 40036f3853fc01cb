package session

import (
	"cmp"
	"slices"
	"strings"

	"github.com/drover/drover/schema"
)

const (
	// taskPrefix begins the id of a task's turn, as no caller's id can.
	taskPrefix  = "@task-"
	previewSize = 200
)

// Standing is what a parent cannot know of a child from the tasks that it gave.
type Standing struct {
	Busy    bool          `json:"busy,omitempty"`
	Preview string        `json:"preview,omitempty"`
	Spent   schema.Budget `json:"spent,omitzero"`
}

func (p Profile) parent() string {
	if len(p.Ancestors) == 0 {
		return ""
	}
	return p.Ancestors[len(p.Ancestors)-1]
}

func (m *Machine) root() string {
	if ancestors := m.state.Profile.Ancestors; len(ancestors) > 0 {
		return ancestors[0]
	}
	return m.owner.Session
}

func (j Job) isTask() bool { return strings.HasPrefix(j.ID, taskPrefix) }

// obey carries out an order. A refusal goes back as a letter too, so that it is as
// final as any other result.
func (m *Machine) obey(r Received) {
	order, ref := r.Order, Ref{Actor: schema.ActorParent}
	var err *schema.Error
	if r.StorageFull {
		err = errStorageFull
	}
	if order.Origin != nil && !m.state.Exists() && err == nil {
		err = m.create(*order.Origin, r.Offer, ref.Actor)
	}
	if m.state.Profile.parent() != r.From {
		if order.Origin != nil || order.Task != "" {
			m.post(Letter{To: r.From, Report: &Report{Gone: true, Cause: cmp.Or(err, UnknownSession(m.owner.Session))}})
		}
		return
	}
	m.state.Spending.Given = *cmp.Or(order.Allowance, &m.state.Spending.Given)
	if m.countWaiting(true) >= schema.MaxQueued {
		err = errQueueFull
	}
	switch {
	case order.Task != "" && err != nil:
		m.handOver(Job{Ref: Ref{ID: order.Task}}, outcome{err: err}.event(), nil)
	case order.Task != "":
		m.accept(order.Task, ref.Actor, order.Text)
	case order.Answer != nil:
		// If the request is over, the report of that is on its way.
		_ = m.admitApproval(Ref{Actor: order.Answer.Actor}, order.Answer, order.By)
	case order.Stop:
		ref.Command = schema.CommandStop
		m.emit(schema.Event{Type: schema.EventSessionStopped, Actor: ref.Actor})
		m.admitStop(ref)
	case order.Delete:
		m.admitDelete(ref)
	}
}

// answersParent reports whether the ending of a message may be a result for the parent.
func (m *Machine) answersParent(job Job) bool {
	waiting := len(m.state.Waits.Open) > 0 || m.state.Activity.OwnSubagents ||
		slices.ContainsFunc(m.state.Family.Children, Child.awaited)
	return job.isTask() || m.state.Family.Owes && !waiting
}

// expectsWake reports that the agent is not done, though its turn may be.
func (m *Machine) expectsWake() bool {
	return m.state.awaits() != "" || slices.ContainsFunc(m.state.Jobs, func(j Job) bool { return j.endsWait() || j.isWake() })
}

// handOver reports the ending of a task, or the one that settles what a task left open.
func (m *Machine) handOver(job Job, ending schema.Event, patch *Patch) {
	family, turn := &m.state.Family, m.state.Activity.Turn
	interim := m.expectsWake() || family.Owes && turn != nil && turn.ID != job.ID
	if ending.Text != "" && m.state.Profile.parent() != "" {
		m.preview = schema.Clip(ending.Text, previewSize)
	}
	if !job.isTask() && (!family.Owes || interim) {
		return
	}
	result := schema.Event{
		Status: schema.TaskCompleted, Error: ending.Error, ExitCode: ending.ExitCode, Resource: ending.Resource,
		TaskResult: schema.TaskResult{Task: job.ID, Output: ending.Text, OutputBlob: ending.TextBlob, Interim: interim, FollowUp: !job.isTask()},
	}
	switch ending.Type {
	case schema.EventResponseFailed:
		result.Status = schema.TaskFailed
	case schema.EventResponseCancelled:
		result.Status = schema.TaskCancelled
	}
	if patch != nil {
		result.PatchBlob, result.PatchError, result.Omitted = patch.Blob, patch.Error, patch.Omitted
		if !patch.Deferred {
			m.state.Saved.Patches++
		}
	} else if turn != nil && turn.ID == job.ID && ending.Error != nil && m.state.Profile.Settings.Workspace.Path == "" {
		result.PatchError = "the turn's files were not saved; any changes that are left come with the next task's patch"
	}
	family.Owes = interim
	m.report(Report{Result: &result})
}

// tellParent reports what has changed and is in no other letter.
func (m *Machine) tellParent() {
	if m.state.Profile.parent() == "" {
		return
	}
	if m.state.Family.Owes && !m.expectsWake() && !m.busy() {
		m.handOver(Job{}, cancelled.event(), nil)
	}
	now, told := m.standing(), m.state.Family.Told
	if m.state.Spending.Given == (Allowance{}) && m.busy() {
		now.Spent = told.Spent // with no cap above, it can wait for the next letter
	}
	if now == told {
		return
	}
	// One that is not on its way yet, and says no more than this one, is outdated.
	if waiting := m.state.lettersTo(m.state.Profile.parent()); len(waiting) > 1 {
		last := waiting[len(waiting)-1]
		take(&m.state.Post.Outbox, func(l Letter) bool { return l.N == last.N && *l.Report == Report{Standing: l.Report.Standing} })
	}
	m.report(Report{})
}

func (m *Machine) standing() Standing {
	turn := m.state.Activity.Turn
	return Standing{
		Busy: m.expectsWake() || m.state.hasOccupiedChild() || turn != nil && turn.Key == 0 ||
			slices.ContainsFunc(m.state.Jobs, func(j Job) bool { return j.isMessage() && !j.isTask() }),
		Preview: cmp.Or(m.preview, m.state.Family.Told.Preview), Spent: m.state.Spent(),
	}
}

// report does nothing in a session that has no parent.
func (m *Machine) report(report Report) {
	if parent := m.state.Profile.parent(); parent != "" {
		report.Standing = m.standing()
		m.state.Family.Told, m.preview = report.Standing, ""
		m.post(Letter{To: parent, Report: &report})
	}
}
