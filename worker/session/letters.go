package session

import (
	"slices"

	"github.com/drover/drover/schema"
)

// Post carries all that a parent and a child tell each other. A letter is committed
// in its sender's outbox, and stays there until the receiver has committed it too.
// Those for one receiver go one at a time, so a number tells a repeat.
//
// It outlives a deletion: the last letters tell of that, and a late copy of a child's
// first letter must not make the child again.
type Post struct {
	// Outbox is replaced, and never changed in place.
	Outbox []Letter `json:"outbox,omitempty"`
	// Sent is the number of the last letter, and Heard that of the parent's last.
	Sent  uint64 `json:"sent,omitempty"`
	Heard uint64 `json:"heard,omitempty"`
}

// Letter holds an Order to a child or a Report to a parent.
type Letter struct {
	From   string  `json:"from"`
	To     string  `json:"to"`
	N      uint64  `json:"n"`
	Order  *Order  `json:"order,omitempty"`
	Report *Report `json:"report,omitempty"`
}

// Order is what a parent has a child do. The first has the Origin.
type Order struct {
	Origin *Origin `json:"origin,omitempty"`
	// Task is the id of the turn that is to run Text.
	Task      string           `json:"task,omitempty"`
	Text      string           `json:"text,omitempty"`
	Allowance *Allowance       `json:"allowance,omitempty"`
	Answer    *schema.Approval `json:"answer,omitempty"`
	// By is as in Resolution.
	By     string `json:"by,omitempty"`
	Stop   bool   `json:"stop,omitempty"`
	Delete bool   `json:"delete,omitempty"`
}

// Report is how a child stands, and at most one thing that has happened to it.
type Report struct {
	Standing
	// Result is the parent's EventChildCompleted, but for the Child.
	Result   *schema.Event           `json:"result,omitempty"`
	Asked    *schema.ApprovalRequest `json:"asked,omitempty"`
	Resolved *Resolution             `json:"resolved,omitempty"`
	// Gone says that the child does not exist: it was deleted or, with a Cause, could
	// not be made.
	Gone  bool          `json:"gone,omitempty"`
	Cause *schema.Error `json:"cause,omitempty"`
}

// Received is a letter, which may have come before.
type Received struct {
	Letter
	// These two are as in Command.
	Offer       *schema.Offer
	StorageFull bool
}

// Delivered says that the receiver's log has a letter or, with an Error, never will.
type Delivered struct {
	N     uint64
	Error *schema.Error
}

// NextLetters returns the first letter for each receiver.
func (s *State) NextLetters() (next []Letter) {
	for _, letter := range s.Post.Outbox {
		if !slices.ContainsFunc(next, func(l Letter) bool { return l.To == letter.To }) {
			next = append(next, letter)
		}
	}
	return next
}

func (s *State) lettersTo(id string) []Letter {
	return slices.DeleteFunc(slices.Clone(s.Post.Outbox), func(l Letter) bool { return l.To != id })
}

func (m *Machine) post(letter Letter) {
	post := &m.state.Post
	post.Sent++
	letter.From, letter.N = m.owner.Session, post.Sent
	post.Outbox = append(slices.Clip(post.Outbox), letter)
}

func (r Received) applyTo(m *Machine) {
	if child := m.state.child(r.From); r.Report != nil && child != nil && r.N > child.Heard {
		child.Heard = r.N
		m.hearChild(child, *r.Report)
	} else if r.Order != nil && r.N > m.state.Post.Heard {
		m.state.Post.Heard = r.N
		m.obey(r)
	} else {
		return
	}
	if m.quietSince = m.now; m.state.Exists() {
		m.state.Activity.ActiveAt = m.now.UTC()
	}
}

func (d Delivered) applyTo(m *Machine) {
	for _, letter := range take(&m.state.Post.Outbox, func(l Letter) bool { return l.N == d.N }) {
		switch child := m.state.child(letter.To); {
		case d.Error == nil || !m.state.Exists():
		case child != nil:
			m.loseChild(child, d.Error)
		case letter.Report != nil && letter.Report.Result != nil:
			m.note(schema.Item{Type: schema.ItemError, Error: schema.Errorf(d.Error.Code,
				"the result of %s did not reach session %q: %s", letter.Report.Result.Task, letter.To, d.Error.Message)})
		}
	}
}

// lastLetters is the Post of a session that is being erased. What it had not yet said
// is erased with it.
func (m *Machine) lastLetters() Post {
	take(&m.state.Post.Outbox, func(l Letter) bool { return !l.Deletes() && (l.Report == nil || !l.Report.Gone) })
	if parent := m.state.Profile.parent(); parent != "" {
		m.post(Letter{To: parent, Report: &Report{Gone: true, Standing: Standing{Spent: m.state.Spent()}}})
	}
	for _, child := range m.state.Family.Children {
		m.post(Letter{To: child.ID, Order: &Order{Delete: true}})
	}
	return m.state.Post
}

// Deletes reports whether the letter may erase its receiver.
func (l Letter) Deletes() bool { return l.Order != nil && l.Order.Delete }

// Settings returns those that the letter would create its receiver with.
func (l Letter) Settings() schema.Settings {
	if l.Order == nil || l.Order.Origin == nil {
		return schema.Settings{}
	}
	return l.Order.Origin.Settings
}
