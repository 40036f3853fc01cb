package claude

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/sandbox"
)

const (
	// maxRebuiltSize keeps a rebuilt conversation within the smallest context window.
	maxRebuiltSize = 400 << 10
	maxRebuiltTool = 4 << 10
	rebuiltNote    = "<system-reminder>This conversation was rebuilt from a log. " +
		"Its tool calls and their outputs are shown as text, and may be shortened.</system-reminder>"
)

func transcriptPath(id string) string { return path.Join(transcriptDir, id+".jsonl") }

// row is a line of a transcript.
type row struct {
	Type       string  `json:"type"`
	UUID       string  `json:"uuid"`
	ParentUUID *string `json:"parentUuid"`
	SessionID  string  `json:"sessionId"`
	Timestamp  string  `json:"timestamp"`
	Message    message `json:"message"`
}

func (a *agent) useConversation(id string) {
	if id != a.conversation && uuid.Validate(id) == nil {
		a.conversation, a.announced = id, false
	}
}

// announceConversation waits for a message on disk. The CLI refuses to resume a
// transcript that holds only its bookkeeping.
func (a *agent) announceConversation() {
	if a.announced {
		return
	}
	file, err := sandbox.Open(a.launch.Sandbox.HomeFiles(), transcriptPath(a.conversation))
	if err != nil {
		return
	}
	defer file.Close()
	for line := range harness.Lines(io.LimitReader(file, harness.MaxLineSize), harness.MaxLineSize) {
		var r row
		if json.Unmarshal(line.Data, &r) == nil && r.Type == "user" {
			a.announced = true
			a.emit(harness.Conversation{ID: a.conversation})
			return
		}
	}
}

// startRebuilt starts from the log, under a new id so that the old files stay as they are.
func startRebuilt(ctx context.Context, launch harness.Launch) (*agent, error) {
	const lost = "Claude Code's transcript was missing or unusable. "
	if launch.History == nil {
		return nil, launchFailed(lost + "There is no log to rebuild it from")
	}
	items, err := launch.History(ctx)
	if err != nil {
		launch.Log.Warn().Err(err).Msg("could not read the history")
		return nil, launchFailed(lost + "The log to rebuild it from could not be read")
	}
	from := origin{id: uuid.NewString(), lost: lost + "The log holds no messages, so the conversation starts afresh."}
	messages, dropped := retell(items)
	if len(messages) == 0 {
		return start(ctx, launch, from)
	}
	from.resumed, from.lost = true, lost+"The conversation was rebuilt from the log."
	if dropped > 0 {
		from.lost += fmt.Sprintf(" Its oldest %d items did not fit.", dropped)
	}
	if err := writeTranscript(launch.Sandbox, from.id, messages); err != nil {
		return nil, fmt.Errorf("write the rebuilt transcript: %w", err)
	}
	a, err := start(ctx, launch, from)
	if err != nil {
		_ = launch.Sandbox.HomeFiles().Remove(transcriptPath(from.id))
	}
	return a, err
}

// retell turns the newest items that fit into messages of plain text.
func retell(items []schema.Item) (messages []message, dropped int) {
	room := maxRebuiltSize
	for i, item := range slices.Backward(items) {
		role, text := schema.RoleAssistant, ""
		switch item.Type {
		case schema.ItemMessage:
			role, text = item.Role, schema.Clip(item.Text, maxRebuiltSize/4)
		case schema.ItemCall:
			text = fmt.Sprintf("[Called %s with %s]", item.Name, schema.Clip(item.Arguments, maxRebuiltTool))
		case schema.ItemCallOutput:
			role, text = schema.RoleUser, fmt.Sprintf("[The tool returned: %s]", schema.Clip(item.Output, maxRebuiltTool))
		case schema.ItemReasoning, schema.ItemError:
		}
		if room -= len(text); room < 0 {
			dropped = i + 1
			break
		}
		if text != "" {
			messages = append(messages, textMessage(role, text))
		}
	}
	if len(messages) > 0 {
		messages = append(messages, textMessage(schema.RoleUser, rebuiltNote))
	}
	slices.Reverse(messages)
	return messages, dropped
}

func writeTranscript(box *sandbox.Sandbox, id string, messages []message) error {
	var transcript bytes.Buffer
	encoder := json.NewEncoder(&transcript)
	var parent *string
	begun := time.Now().UTC().Add(-time.Duration(len(messages)) * time.Millisecond)
	for i, m := range messages {
		at := begun.Add(time.Duration(i) * time.Millisecond).Format("2006-01-02T15:04:05.000Z")
		r := row{Type: string(m.Role), UUID: uuid.NewString(), ParentUUID: parent, SessionID: id, Timestamp: at, Message: m}
		if err := encoder.Encode(r); err != nil {
			return err
		}
		parent = &r.UUID
	}
	return sandbox.WriteFile(box.HomeFiles(), transcriptPath(id), transcript.Bytes())
}
