package main

import (
	"strings"

	"github.com/drover/drover/schema"
)

// answer prints a turn's assistant messages, each once.
//
// A terminal gets them all as they are written. A pipe gets only the last, which
// is the answer, and the earlier ones go to standard error; so it can be streamed
// to only when there will be just one.
type answer struct {
	out           *printer
	hasOneMessage func() bool
	partial       func() *schema.Partial

	drafts map[string]*draft
	// current is the draft being streamed. Deltas outrun events, so the next
	// message's wait until this one is done.
	current *draft
	// held is the newest message, while it may yet be the last.
	held string
}

// draft is one message as deltas have brought it.
type draft struct {
	text []byte
	// shown is what has been printed, of which text[:agreed] is known to be the start.
	shown  []byte
	agreed int
	// asked says that a gap was tried to be filled.
	asked, done bool
}

func (d *draft) add(offset int, text string) {
	if offset == 0 {
		d.text, d.agreed = append(d.text[:0], text...), 0
	} else if known := len(d.text) - offset; known >= 0 && known < len(text) {
		d.text = append(d.text, text[known:]...)
	}
}

func (a *answer) streams() bool { return a.out.terminal || a.hasOneMessage() }

func (a *answer) draft(id string) *draft {
	if a.drafts == nil {
		a.drafts = map[string]*draft{}
	}
	if a.drafts[id] == nil {
		a.drafts[id] = &draft{}
	}
	return a.drafts[id]
}

func (a *answer) delta(delta schema.Delta) error {
	d := a.draft(delta.ItemID)
	if d.done || !a.streams() {
		return nil
	}
	if delta.Offset > len(d.text) && !d.asked {
		d.asked = true
		if partial := a.partial(); partial != nil && partial.ItemID == delta.ItemID && len(partial.Text) > len(d.text) {
			d.add(0, partial.Text)
		}
	}
	d.add(delta.Offset, delta.Delta)
	if a.current == nil {
		a.current = d
	}
	if a.current != d {
		return nil
	}
	return a.flush(d)
}

// catchUp prints what a script wrote before its deltas were listened for. A model's next
// delta would show that gap, but a script may now be silent for long.
func (a *answer) catchUp() error {
	if !a.hasOneMessage() {
		return nil
	}
	if partial := a.partial(); partial != nil && len(partial.Text) > len(a.draft(partial.ItemID).text) {
		return a.delta(schema.Delta{ItemID: partial.ItemID, Delta: partial.Text})
	}
	return nil
}

// flush prints what is new in a draft, or all of it if the model has started over
// with other words.
func (a *answer) flush(d *draft) error {
	common := min(len(d.text), len(d.shown))
	if string(d.text[d.agreed:common]) != string(d.shown[d.agreed:common]) {
		a.out.note("the model started its message over")
		d.shown, common = nil, 0
	}
	news := d.text[common:]
	d.shown, d.agreed = append(d.shown, news...), len(d.text)
	return a.out.print(string(news))
}

func (a *answer) done(item schema.Item) error {
	d := a.draft(item.ID)
	if !a.streams() {
		a.setAside()
		a.held = item.Text
		return nil
	}
	if a.current != d {
		a.out.endLine()
	}
	d.add(0, item.Text)
	err := a.flush(d)
	a.out.endLine()
	*d, a.current = draft{done: true}, nil
	return err
}

// setAside is for when something follows the held message.
func (a *answer) setAside() {
	if a.held != "" {
		a.out.aside(strings.TrimRight(a.held, "\n"))
		a.held = ""
	}
}

func (a *answer) end(ending schema.Event) error {
	text := a.held
	// A steer can join a turn after that turn's last message.
	if ending.Type == schema.EventResponseCompleted && ending.Text != "" && (len(a.drafts) == 0 || !a.streams()) {
		text = ending.Text
	}
	if text != "" && ending.ExitCode == nil && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return a.out.print(text)
}
