package api

import (
	"cmp"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"

	"github.com/drover/drover/schema"
)

const (
	summaryIntro = "This summary replaces the conversation so far. Do not redo what it says is done.\n\n"
	lostOutput   = "outcome unknown: the call has no recorded result"
)

// dialect is what a model's server was found to refuse.
type dialect struct {
	// plainRoles is for a chat template that takes a system message only at the
	// start, or no two user messages in a row.
	plainRoles bool
	noImages   bool
}

// request is the next model call, with the number of images in it.
func (t *turn) request(spoken dialect) (request openai.ChatCompletionNewParams, images int) {
	var shown map[string][]string
	if !spoken.noImages {
		shown, images = attachedImages(t.launch.Sandbox, t.history.items)
	}
	request.Messages = append(request.Messages, openai.SystemMessage(t.prompt()))
	request.Messages = append(request.Messages, chat(t.history.items, shown, spoken.plainRoles)...)
	for _, tool := range t.offered() {
		request.Tools = append(request.Tools, tool.definition)
	}
	return request, images
}

// chat gives the messages for a history, however that was cut: each call is
// followed by exactly one output. An error is left out, unless a turn failed with it.
func chat(items []schema.Item, images map[string][]string, plainRoles bool) []openai.ChatCompletionMessageParamUnion {
	var c chatBuilder
	for i, item := range items {
		if item.Type == schema.ItemError && strings.HasPrefix(item.ID, failureID) {
			item = message(item.ID, schema.RoleSystem, failureNote(item.Error))
		}
		switch {
		case item.Type == schema.ItemCall:
			c.call(item, outputOf(item, items[i+1:]))
		case item.Type != schema.ItemMessage || item.Text == "":
		case item.Role == schema.RoleAssistant:
			c.messages = append(c.messages, openai.AssistantMessage(item.Text))
		case item.Role == schema.RoleUser:
			c.user(item.Text, images[item.ID], plainRoles)
		case isSystem(item, summaryID):
			// It retells what tools gave, which must not gain the host's authority.
			c.user(summaryIntro+item.Text, nil, plainRoles)
		case plainRoles:
			c.user("<host-note>\n"+item.Text+"\n</host-note>", nil, true)
		default:
			c.messages = append(c.messages, openai.SystemMessage(item.Text))
		}
	}
	return c.messages
}

func outputOf(call schema.Item, later []schema.Item) string {
	i := slices.IndexFunc(later, func(item schema.Item) bool { return item.CallID == call.CallID })
	if i < 0 || later[i].Type != schema.ItemCallOutput {
		return lostOutput
	}
	return cmp.Or(later[i].Output, "[no output]")
}

type chatBuilder struct {
	messages []openai.ChatCompletionMessageParamUnion
	// text and images make up the latest user message.
	text   string
	images []string
}

func (c *chatBuilder) last() (last openai.ChatCompletionMessageParamUnion) {
	if len(c.messages) > 0 {
		last = c.messages[len(c.messages)-1]
	}
	return last
}

func (c *chatBuilder) call(call schema.Item, output string) {
	if c.last().OfAssistant == nil {
		c.messages = append(c.messages, openai.ChatCompletionMessageParamUnion{OfAssistant: &openai.ChatCompletionAssistantMessageParam{}})
	}
	c.last().OfAssistant.ToolCalls = []openai.ChatCompletionMessageToolCallUnionParam{{
		OfFunction: &openai.ChatCompletionMessageFunctionToolCallParam{
			ID:       call.CallID,
			Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: call.Name, Arguments: call.Arguments},
		},
	}}
	c.messages = append(c.messages, openai.ToolMessage(output, call.CallID))
}

func (c *chatBuilder) user(text string, images []string, join bool) {
	if join && c.last().OfUser != nil {
		text, images = c.text+"\n\n"+text, slices.Concat(c.images, images)
		c.messages = c.messages[:len(c.messages)-1]
	}
	if c.text, c.images = text, images; len(images) == 0 {
		c.messages = append(c.messages, openai.UserMessage(text))
		return
	}
	parts := []openai.ChatCompletionContentPartUnionParam{openai.TextContentPart(text)}
	for _, url := range images {
		parts = append(parts, openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: url}))
	}
	c.messages = append(c.messages, openai.UserMessage(parts))
}
