package claude

import (
	"cmp"
	"crypto/rand"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

// syntheticModel marks the CLI's own notices, which pose as assistant messages.
const syntheticModel = "<synthetic>"

// draft is the message being streamed. Its id lasts until an item takes it, so a
// retry replaces the text of the attempt before.
type draft struct {
	id     string
	offset int
}

func newItemID() string { return "item_" + rand.Text() }

func (a *agent) streamed(f *frame) {
	t, event := a.turn, f.Event
	if t == nil || f.Parent != "" {
		a.launch.Progress()
		return
	}
	if event.Delta.Type == "text_delta" && event.Delta.Text != "" {
		if t.draft.id == "" {
			t.draft = draft{id: newItemID()}
		}
		a.launch.Delta(t.draft.id, t.draft.offset, event.Delta.Text)
		t.draft.offset += len(event.Delta.Text)
		return
	}
	a.launch.Progress()
	switch event.Type {
	case "message_start":
		a.announceConversation()
	case "content_block_start":
		t.draft.offset = 0
	}
}

func (a *agent) assistantSaid(f *frame) {
	t, nested := a.turn, f.Parent != ""
	if f.Error != "" || f.Message.Model == syntheticModel {
		switch {
		case nested:
		case a.compacting():
			a.compaction.fail(f.Message.Content.text())
		case t != nil:
			t.errorKind = f.Error
		}
		return
	}
	own := t != nil && !nested
	if own {
		a.announceConversation()
		a.checkModel(f.Message.Model)
	}
	for _, b := range f.Message.Content {
		var item schema.Item
		switch {
		case b.Type == "text" && b.Text != "":
			item = schema.Item{Type: schema.ItemMessage, Role: schema.RoleAssistant, Text: b.Text}
			if own {
				item.ID, t.draft = t.draft.id, draft{}
			}
		case b.Type == "thinking" && b.Thinking != "":
			item = schema.Item{Type: schema.ItemReasoning, Text: b.Thinking}
		case b.Type == "tool_use":
			item = schema.Item{Type: schema.ItemCall, CallID: b.ID, Name: b.Name, Arguments: validText(b.Input)}
		default:
			continue
		}
		a.emitItem(item, nested)
	}
}

func (a *agent) toolsReturned(f *frame) {
	for _, b := range f.Message.Content {
		if b.Type == "tool_result" {
			output := schema.Item{Type: schema.ItemCallOutput, CallID: b.ToolUseID, Output: b.Content.text(), IsError: b.IsError}
			a.emitItem(output, f.Parent != "")
		}
	}
}

func (a *agent) emitItem(item schema.Item, nested bool) {
	item.ID = cmp.Or(item.ID, newItemID())
	a.emit(harness.Output{Item: item, Nested: nested})
}

func (a *agent) emitError(err *schema.Error) {
	if err != nil {
		a.emitItem(schema.Item{Type: schema.ItemError, Error: err}, false)
	}
}

func validText(raw []byte) string { return strings.ToValidUTF8(string(raw), "\uFFFD") }

// modelVariant is what two names of one model may differ in.
var modelVariant = regexp.MustCompile(`(-0)?(-\d{8}|-latest)?(\[\w+\])?$`)

func (a *agent) checkModel(answered string) {
	if answered == "" || a.turn.modelWarned ||
		modelVariant.ReplaceAllString(answered, "") == modelVariant.ReplaceAllString(a.model, "") {
		return
	}
	a.turn.modelWarned = true
	a.emitError(lasting("model %q was asked for, but %q answered", a.model, answered))
}

func (r result) usage() []schema.Usage {
	var all []schema.Usage
	for _, model := range slices.Sorted(maps.Keys(r.Usage)) {
		used := r.Usage[model]
		// For a model that it does not know, the CLI guesses a price.
		if used.CostBasis == "unknown" {
			used.CostUSD = nil
		}
		all = append(all, schema.Usage{
			Model: model, InputTokens: used.Input, CachedInputTokens: used.CacheRead,
			CacheWriteTokens: used.CacheWrite, OutputTokens: used.Output, CostUSD: used.CostUSD,
		})
	}
	return all
}
