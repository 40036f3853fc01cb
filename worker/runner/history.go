package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/session"
)

const (
	maxRemindedSteps = 40
	maxRemindedText  = 400
)

// retriedEvents is Conn.Events through broker faults, for a head that stays.
func retriedEvents(ctx context.Context, conn *store.Conn, id string, head store.Head, after uint64) iter.Seq2[store.Logged, error] {
	return func(yield func(store.Logged, error) bool) {
		err := store.Retry(ctx, func() error {
			for event, err := range conn.Events(ctx, id, head, after, 0) {
				if err != nil || !yield(event, nil) {
					return err
				}
				after = event.Seq
			}
			return nil
		})
		if err != nil {
			yield(store.Logged{}, err)
		}
	}
}

// replay calls visit for each of a session's events after a seq.
func replay(ctx context.Context, conn *store.Conn, id string, after uint64, visit func(schema.Event) error) error {
	head, err := store.Retried(ctx, func() (store.Head, error) { return conn.Head(ctx, id) })
	if err != nil {
		return err
	}
	for logged, err := range retriedEvents(ctx, conn, id, head, after) {
		var event schema.Event
		if err == nil {
			err = json.Unmarshal(logged.Data, &event)
		}
		if err == nil {
			err = visit(event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// span is the events with after < seq <= until. An until of 0 is no bound. No event up
// to skip bears on them.
type span struct{ skip, after, until uint64 }

// contextOf is the span of the agent's present context.
func contextOf(saved session.Saved) span {
	return span{skip: saved.ReplayAfter, after: saved.ContextAfter}
}

// conversation is harness.Launch.History. Only a large tool output stays a preview.
func conversation(ctx context.Context, conn *store.Conn, id, home string, prologue *schema.Blob, within span) (items []schema.Item, err error) {
	if prologue != nil {
		data, err := conn.ReadBlob(ctx, *prologue)
		if err := cmp.Or(err, json.Unmarshal(data, &items)); err != nil {
			return nil, err
		}
	}
	queued, after := map[string]string{}, within.after
	// A message that was queued behind a clear is older than the context it is in.
	err = replay(ctx, conn, id, within.skip, func(event schema.Event) error {
		if within.until != 0 && event.Seq > within.until {
			return nil
		}
		if event.Type == schema.EventMessageAccepted || event.Seq > after && event.Type.Class() == schema.ClassOutput && (event.Item == nil || event.Item.OutputBlob == nil) {
			if err := event.Resolve(func(blob schema.Blob) ([]byte, error) { return conn.ReadBlob(ctx, blob) }); err != nil {
				return err
			}
		}
		text, isMessage := queued[event.Turn]
		switch {
		case event.Type == schema.EventMessageAccepted:
			queued[event.Turn] = mention(home, event.Turn, event.Content).Text()
		case event.Type.IsEnding():
			delete(queued, event.Turn)
		case event.Type == schema.EventContextCleared, event.Command == schema.CommandClear && event.Outcome == schema.OutcomeApplied:
			items = nil
		case event.Seq <= after:
		case event.Type == schema.EventResponseCreated && isMessage:
			items = append(items, schema.Item{ID: event.Turn, Type: schema.ItemMessage, Role: schema.RoleUser, Text: text})
		case event.Type == schema.EventCompactionCompleted && event.Text != "":
			items = []schema.Item{{ID: "summary", Type: schema.ItemMessage, Role: schema.RoleSystem, Text: event.Text}}
		case event.Item != nil:
			items = append(items, *event.Item)
		}
		return nil
	})
	return items, err
}

// reminder tells an agent what it was asked and what it did before a crash.
func reminder(ctx context.Context, conn *store.Conn, id string, asked []string, cut session.Continue) (string, error) {
	var steps []string
	err := replay(ctx, conn, id, cut.Turn.After, func(event schema.Event) error {
		if step := describe(event.Item); step != "" && event.Turn == cut.Turn.ID {
			if cut.Turn.RolledBack && event.Item.Type == schema.ItemCallOutput && event.Time.After(cut.SavedAt) {
				step += " [any change that it made to files may be rolled back]"
			}
			steps = append(steps, "- "+step)
		}
		return nil
	})

	var note strings.Builder
	note.WriteString("The machine that you were running on failed in the middle of a turn. This note is from the host, not the user.\n")
	for _, text := range asked {
		fmt.Fprintf(&note, "\nYou had been asked:\n<request>\n%s\n</request>\n", text)
	}
	if skipped := len(steps) - maxRemindedSteps; skipped > 0 {
		steps = append([]string{fmt.Sprintf("- (%d earlier steps)", skipped)}, steps[skipped:]...)
	}
	if len(steps) == 0 {
		steps = []string{"- nothing yet"}
	}
	fmt.Fprintf(&note, "\nThe log of that turn shows:\n%s\n\n", strings.Join(steps, "\n"))
	switch {
	case !cut.Turn.RolledBack:
		note.WriteString("Your files are as you left them.")
	case cut.SavedAt.IsZero():
		note.WriteString("Every file was rolled back to how it was when the session began.")
	default:
		fmt.Fprintf(&note, "Every file was rolled back to how it was at %s.", cut.SavedAt.Format(time.RFC3339))
	}
	note.WriteString(" Your processes have ended. A call whose outcome is unknown may have taken effect, so check before you repeat it. Finish the request.")
	return note.String(), err
}

func describe(item *schema.Item) string {
	quote := func(text string) string { return fmt.Sprintf("%q", schema.Clip(text, maxRemindedText)) }
	switch {
	case item == nil:
		return ""
	case item.Type == schema.ItemMessage:
		return "you said " + quote(item.Text)
	case item.Type == schema.ItemCall:
		return fmt.Sprintf("you called %s (%s) with %s", item.Name, item.CallID, quote(item.Arguments))
	case item.Type == schema.ItemCallOutput:
		return fmt.Sprintf("call %s gave %s", item.CallID, quote(item.Output))
	default:
		return ""
	}
}
