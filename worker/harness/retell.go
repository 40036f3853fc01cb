package harness

import (
	"context"
	"fmt"
	"slices"

	"github.com/drover/drover/schema"
)

const (
	// maxRetoldSize keeps a retold conversation within the smallest context window.
	maxRetoldSize = 400 << 10
	maxRetoldTool = 4 << 10
	retoldNote    = "<system-reminder>This conversation was rebuilt from a log. " +
		"Its tool calls and their outputs are shown as text, and may be shortened.</system-reminder>"
)

// Retold is a conversation from the log, for an agent whose own files are lost.
type Retold struct {
	// Messages are plain text of the user or the assistant. There may be none.
	Messages []schema.Item
	// Lost is the event to emit once the agent has them.
	Lost StateLost
}

// Retell reads the newest part of the conversation that fits any model.
func Retell(ctx context.Context, launch Launch) (Retold, error) {
	const lost = "the agent's own record was missing or unusable"
	items, err := launch.History(ctx)
	if err != nil {
		launch.Log.Warn().Err(err).Msg("could not read the history")
		return Retold{}, schema.Errorf(schema.CodeLaunchFailed, lost+", and the log to rebuild it from could not be read")
	}
	message := func(role schema.Role, text string) schema.Item {
		return schema.Item{Type: schema.ItemMessage, Role: role, Text: text}
	}
	retold, room := Retold{Lost: StateLost{lost + ", so the conversation was rebuilt from the log"}}, maxRetoldSize
	for i, item := range slices.Backward(items) {
		role, text := schema.RoleUser, ""
		switch item.Type {
		case schema.ItemMessage:
			if text = schema.Clip(item.Text, maxRetoldSize/4); item.Role == schema.RoleAssistant {
				role = item.Role
			}
		case schema.ItemCall:
			role, text = schema.RoleAssistant, fmt.Sprintf("[Called %s with %s]", item.Name, schema.Clip(item.Arguments, maxRetoldTool))
		case schema.ItemCallOutput:
			text = fmt.Sprintf("[The tool returned: %s]", schema.Clip(item.Output, maxRetoldTool))
		}
		if room -= len(text); room < 0 {
			retold.Lost.Message += fmt.Sprintf("; its oldest %d items did not fit", i+1)
			break
		}
		if text != "" {
			retold.Messages = append(retold.Messages, message(role, text))
		}
	}
	if len(retold.Messages) == 0 {
		return Retold{Lost: StateLost{lost + " and the log holds no messages, so the conversation starts afresh"}}, nil
	}
	retold.Messages = append(retold.Messages, message(schema.RoleUser, retoldNote))
	slices.Reverse(retold.Messages)
	return retold, nil
}
