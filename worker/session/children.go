package session

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"

	"github.com/drover/drover/schema"
)

// Family is a session's side of its dealings with its children and its parent.
type Family struct {
	Children []Child `json:"children,omitempty"`
	Inbox    []Entry `json:"inbox,omitempty"`
	// Requests are the descendants' open approvals.
	Requests []schema.ApprovalRequest `json:"requests,omitempty"`

	// Told is how the parent knows this session to stand.
	Told Standing `json:"told,omitzero"`
	// Owes says that the parent was promised a follow-up.
	Owes bool `json:"owes,omitempty"`
}

// Child is what a parent keeps of one.
type Child struct {
	// Child is as it was last shown.
	schema.Child
	Standing Standing `json:"standing,omitzero"`
	// Tasks are those with no result yet. The list is replaced, and never changed in place.
	Tasks []Task `json:"tasks,omitempty"`
	// Owes says that a follow-up is awaited.
	Owes bool `json:"owes,omitempty"`
	// Erasing says that one which is Deleted has been told so. It is kept until it answers.
	Erasing bool `json:"erasing,omitempty"`
	// Heard is the number of its last letter.
	Heard uint64 `json:"heard,omitempty"`
	// Seed is the copy of the parent's files that its checkpoints may build on.
	Seed []schema.Blob `json:"seed,omitempty"`
}

// Task is one that a child was given.
type Task struct {
	ID string `json:"id"`
	// Quiet says that the parent has been stopped since, and is not to be woken for it.
	Quiet bool `json:"quiet,omitempty"`
}

// Delegate makes a child, unless it names one, and gives it the Text as a task, unless
// that is empty.
type Delegate struct {
	Child string
	Text  string
	// Settings, Offer and Seed are a new child's.
	Settings schema.Settings
	Offer    *schema.Offer
	Seed     []schema.Blob
}

// Cancel stops a child, or deletes it.
type Cancel struct {
	Child  string
	Delete bool
}

func (s *State) child(id string) *Child {
	if i := slices.IndexFunc(s.Family.Children, func(c Child) bool { return c.ID == id }); i >= 0 {
		return &s.Family.Children[i]
	}
	return nil
}

// Children describes them, oldest first.
func (s *State) Children() (children []schema.Child) {
	for _, child := range s.Family.Children {
		if !child.Deleted {
			children = append(children, child.Child)
		}
	}
	return children
}

// Seeds are the copies of the session's files that its children need.
func (s *State) Seeds() (seeds []schema.Blob) {
	for _, child := range s.Family.Children {
		seeds = append(seeds, child.Seed...)
	}
	return seeds
}

func (c Child) awaited() bool {
	return c.Owes || slices.ContainsFunc(c.Tasks, func(t Task) bool { return !t.Quiet })
}

// hasOccupiedChild reports work below that is no task of this session's, such as a caller's message.
func (s *State) hasOccupiedChild() bool {
	return slices.ContainsFunc(s.Family.Children, func(c Child) bool { return c.Standing.Busy })
}

// awaits says what the session will be woken for, if anything.
func (s *State) awaits() schema.Reason {
	switch {
	case s.Activity.OwnSubagents, slices.ContainsFunc(s.Family.Children, Child.awaited), slices.ContainsFunc(s.Family.Inbox, Entry.due):
		return schema.ReasonChildren
	case len(s.Waits.Open) > 0:
		return schema.ReasonWait
	default:
		return ""
	}
}

// requireAgent refuses a tool call that a stop or an interrupt has overtaken.
func (m *Machine) requireAgent() *schema.Error {
	if m.process.phase != ready || m.turn.cut != nil || m.stopping() {
		return schema.Errorf(schema.CodeCancelled, "the turn is being ended")
	}
	return nil
}

func (m *Machine) requireChild(id string) *schema.Error {
	if child := m.state.child(id); child == nil || child.Deleted {
		return schema.Errorf(schema.CodeUnknownSession, "%q is none of your sub-agents; sys_session_list shows them", schema.Clip(id, 160))
	}
	return nil
}

// CheckDelegate is the error that a Delegate would get, whatever its Seed.
func (m *Machine) CheckDelegate(d Delegate) *schema.Error {
	if err := cmp.Or(m.requireAgent(), m.overBudget()); err != nil {
		return err
	}
	limits, family, open := m.process.grant.Subagents, &m.state.Family, 0
	for _, child := range family.Children {
		open += len(child.Tasks)
	}
	switch text, _ := schema.Encode(d.Text); {
	case len(text) > schema.MaxTaskSize:
		return schema.Errorf(schema.CodeTooLarge, "the task is over %d bytes; put the detail in a file and start a new sub-agent", schema.MaxTaskSize)
	case d.Text != "" && open+len(m.state.Unread()) >= schema.MaxResults:
		return schema.Errorf(schema.CodeQueueFull, "%d tasks are open or unread; call sys_read_inbox, or end your turn to wait for them", schema.MaxResults)
	case d.Child != "":
		return m.requireChild(d.Child)
	case !slices.Contains(limits.Agents, d.Settings.Agent):
		return schema.Errorf(schema.CodeUnknownAgent, "you cannot start the agent %q; choose one of %q", schema.Clip(d.Settings.Agent, 160), limits.Agents)
	case len(m.state.Profile.Ancestors) >= limits.MaxDepth:
		return schema.Errorf(schema.CodeTooLarge, "sub-agents go only %d deep, so you cannot start any; do the work yourself", limits.MaxDepth)
	case len(m.state.Children()) >= limits.MaxChildren || len(family.Children) >= limits.MaxChildren+schema.MaxResults:
		return schema.Errorf(schema.CodeTooLarge, `you have %d sub-agents, which is the limit; give the task to one of them with "session", `+
			`or remove one with sys_cancel_task and "delete": true`, limits.MaxChildren)
	case d.Offer == nil:
		return schema.Errorf(schema.CodeUnknownAgent, "no worker offers the agent %q now; choose another of %q, or do the work yourself", d.Settings.Agent, limits.Agents)
	default:
		return cmp.Or(d.Offer.Check(d.Settings), d.Offer.CheckBudget(m.state.Allowance().Budget))
	}
}

func (d Delegate) answer(m *Machine) (schema.Child, *schema.Error) {
	if err := m.CheckDelegate(d); err != nil {
		return schema.Child{}, err
	}
	order, family := &Order{Text: d.Text}, &m.state.Family
	if d.Child == "" {
		own, settings := m.state.Profile, d.Settings
		settings.Labels, settings.Hidden, settings.OnCrash = own.Settings.Labels, own.Settings.Hidden, own.Settings.OnCrash
		settings.Workspace.Exclude = own.Settings.Workspace.Exclude
		order.Origin = &Origin{
			Settings: d.Offer.Complete(settings), Ancestors: append(slices.Clip(own.Ancestors), m.owner.Session), Saved: Saved{Layers: d.Seed},
		}
		// With the root's id in front, a grant for a prefix covers the whole tree.
		sum := sha256.Sum256(fmt.Append(nil, m.owner.Session, " ", m.state.Post.Sent, " ", m.now.UnixNano()))
		d.Child = fmt.Sprintf("%.117s-%x", m.root(), sum[:5])
		family.Children = append(family.Children, Child{Child: schema.Child{ID: d.Child, Title: settings.Title, Agent: settings.Agent}, Seed: d.Seed})
	}
	child := m.state.child(d.Child)
	if d.Text != "" {
		order.Task = fmt.Sprint(taskPrefix, m.state.Post.Sent+1)
		child.Tasks = append(slices.Clip(child.Tasks), Task{ID: order.Task})
	}
	order.Allowance = m.allowanceFor(child)
	m.post(Letter{To: child.ID, Order: order})
	m.showChild(child, schema.Child{}, order.Task)
	return child.Child, nil
}

// showChild publishes how a child stands, if that is not as it was shown. It names a
// task that the child has just been given.
func (m *Machine) showChild(child *Child, shown schema.Child, task string) {
	child.Busy, child.Preview = len(child.Tasks) > 0 || child.Standing.Busy, child.Standing.Preview
	if len(child.Tasks) > 0 {
		child.TaskStatus = schema.TaskInProgress
	}
	if !reflect.DeepEqual(child.Child, shown) {
		m.emit(schema.Event{Type: schema.EventChildUpdated, Child: new(child.Child), TaskResult: schema.TaskResult{Task: task}})
	}
}

func (m *Machine) hearChild(child *Child, report Report) {
	shown := child.Child
	if report.Gone {
		child.Standing.Spent = cmp.Or(report.Spent, child.Standing.Spent)
		m.loseChild(child, report.Cause)
		return
	}
	if child.Deleted {
		child.Standing.Spent = report.Spent
		return
	}
	switch child.Standing = report.Standing; {
	case report.Result != nil:
		m.takeResult(child, *report.Result)
	case report.Asked != nil:
		m.descendantAsked(child.ID, *report.Asked)
	case report.Resolved != nil:
		m.descendantResolved(child.ID, *report.Resolved)
	}
	m.showChild(child, shown, "")
}

// takeResult puts a result into the inbox, unless its task has one already.
func (m *Machine) takeResult(child *Child, result schema.Event) {
	quiet := !child.Owes
	if !result.FollowUp {
		tasks := take(&child.Tasks, func(t Task) bool { return t.ID == result.Task })
		if len(tasks) == 0 {
			return
		}
		quiet = tasks[0].Quiet
	}
	child.Owes = result.Interim && (!quiet || child.Owes)
	child.Busy, child.Preview = len(child.Tasks) > 0 || child.Standing.Busy, child.Standing.Preview
	child.TaskStatus, child.TaskError = result.Status, result.Error
	result.Type, result.Child = schema.EventChildCompleted, new(child.Child)
	m.enter(Entry{
		Seq: m.emit(result), Child: child.ID, Title: child.Title, Status: result.Status, Announced: quiet,
		Blobs: result.PatchBlob != nil || result.OutputBlob != nil,
	})
}

// loseChild forgets one that does not exist. A nil cause is a deletion.
func (m *Machine) loseChild(child *Child, cause *schema.Error) {
	if !child.Deleted {
		m.closeChild(child, cause)
	}
	m.state.Spending.Departed = m.state.Spending.Departed.Plus(child.Standing.Spent)
	take(&m.state.Family.Children, func(c Child) bool { return c.ID == child.ID })
}

// closeChild ends all that a child has open, and shows it as deleted.
func (m *Machine) closeChild(child *Child, cause *schema.Error) {
	id, result := child.ID, schema.Event{Status: schema.TaskCancelled, Error: cause}
	if cause != nil {
		result.Status = schema.TaskFailed
	}
	m.withdrawRequests(func(r schema.ApprovalRequest) bool { return r.Lineage[0] == id })
	if child.Standing.Busy = false; child.Owes && len(child.Tasks) == 0 {
		followUp := result
		followUp.FollowUp = true
		m.takeResult(child, followUp)
	}
	for _, task := range child.Tasks {
		result.Task = task.ID
		m.takeResult(child, result)
	}
	child.Deleted, child.TaskError = true, cmp.Or(cause, child.TaskError)
	m.showChild(child, schema.Child{}, "")
}

// eraseChildren has each that the agent has deleted erased, once no turn could read its
// results again. Their patches go with it.
func (m *Machine) eraseChildren() {
	family := &m.state.Family
	for i, child := range family.Children {
		if child.Deleted && !child.Erasing && !slices.ContainsFunc(family.Inbox, func(e Entry) bool { return e.Child == child.ID && e.Blobs }) {
			family.Children[i].Erasing = true
			m.post(Letter{To: child.ID, Order: &Order{Delete: true}})
		}
	}
}

func (c Cancel) answer(m *Machine) (schema.Child, *schema.Error) {
	if err := m.requireChild(c.Child); err != nil {
		return schema.Child{}, err
	}
	if c.Delete && slices.ContainsFunc(m.state.Unread(), func(e Entry) bool { return e.Child == c.Child }) {
		return schema.Child{}, schema.Errorf(schema.CodeBusy, "%s has results that you have not read; call sys_read_inbox first", c.Child)
	}
	child := m.state.child(c.Child)
	if m.stopChild(c.Child); c.Delete {
		m.closeChild(child, nil)
	}
	return child.Child, nil
}

// stopChild adds no letter to two that say the same, the second of which is not on its
// way yet.
func (m *Machine) stopChild(id string) {
	if waiting := m.state.lettersTo(id); len(waiting) < 2 || !waiting[len(waiting)-1].Order.Stop {
		m.post(Letter{To: id, Order: &Order{Stop: true}})
	}
}

// stopChildren also sees to it that nothing from before the stop wakes the session.
func (m *Machine) stopChildren() {
	family := &m.state.Family
	for i := range family.Children {
		child := &family.Children[i]
		child.Owes, child.Tasks = false, slices.Clone(child.Tasks)
		for i := range child.Tasks {
			child.Tasks[i].Quiet = true
		}
		m.stopChild(child.ID)
	}
	for i := range family.Inbox {
		family.Inbox[i].Announced, family.Inbox[i].Wakes = true, maxWakes
	}
}
