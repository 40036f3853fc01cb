package acp

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

// recordFormat names a kind of file that the driver can read an agent's conversation from.
// An agent without one is checked by what it replays on session/load.
type recordFormat string

var recordChecks = map[recordFormat]func(context.Context, harness.Launch) error{
	"qwen":    checkQwenChat,
	"copilot": checkCopilotEvents,
}

// checkFiles returns harness.ErrUnusable if the agent's files are not worth a try.
func (p *profile) checkFiles(ctx context.Context, launch harness.Launch) error {
	if launch.Resume == harness.OnlyInLog || !p.readyToResume(launch) {
		return fmt.Errorf("%w: its files do not hold the conversation", harness.ErrUnusable)
	}
	if p.Record == "" {
		return nil
	}
	return recordChecks[p.Record](ctx, launch)
}

type qwenRow struct {
	Type, Subtype, Timestamp string
	UUID, ParentUUID         string
	Message                  struct{ Parts harness.RowText }
}

func checkQwenChat(ctx context.Context, launch harness.Launch) error {
	chats, _ := fs.Glob(launch.Sandbox.HomeFiles().FS(), ".qwen/projects/*/chats/"+launch.Resume+".jsonl")
	if len(chats) == 0 {
		return fmt.Errorf("%w: found no chat", harness.ErrUnusable)
	}
	return harness.CheckRecordFile(ctx, launch, chats[0], func(record *harness.Record, row *qwenRow) {
		entry := harness.Entry{ID: row.UUID, Parent: row.ParentUUID}
		switch {
		case row.Type == "user" || row.Type == "assistant":
			entry.Role = schema.Role(row.Type)
			entry.Text = string(row.Message.Parts)
		case row.Subtype == "chat_compression":
			entry.SummaryAt = row.Timestamp
		}
		record.Add(entry)
	})
}

type copilotRow struct {
	Type, ID, ParentID, Timestamp string
	Data                          struct {
		Content harness.RowText
		Success bool
	}
}

func checkCopilotEvents(ctx context.Context, launch harness.Launch) error {
	events := path.Join(".copilot/session-state", launch.Resume, "events.jsonl")
	return harness.CheckRecordFile(ctx, launch, events, func(record *harness.Record, row *copilotRow) {
		entry := harness.Entry{ID: row.ID, Parent: row.ParentID}
		switch {
		case strings.HasPrefix(row.Type, "model."):
			return // these have a chain of their own, of which only a part is written
		case row.Type == "user.message" || row.Type == "assistant.message":
			entry.Role = schema.Role(strings.TrimSuffix(row.Type, ".message"))
			entry.Text = string(row.Data.Content)
		case row.Type == "session.compaction_complete" && row.Data.Success:
			entry.SummaryAt = row.Timestamp
		}
		record.Add(entry)
	})
}

var replayedRoles = map[string]schema.Role{"user_message_chunk": schema.RoleUser, "agent_message_chunk": schema.RoleAssistant}

// heardReplay keeps a piece of a message that comes while a conversation is loaded.
func (a *agent) heardReplay(kind string, update []byte) {
	var piece chunk
	if role := replayedRoles[kind]; role != "" && a.replay != nil && harness.Decode(update, &piece) {
		a.replay.Add(harness.Entry{Role: role, Text: piece.Content.Text})
	}
}

// checkReplay checks what the agent has replayed while load ran.
func (a *agent) checkReplay(ctx context.Context, load func() error) error {
	replay := &harness.Record{Replayed: true}
	if err := a.Step(ctx, func() { a.replay = replay }); err != nil {
		return err
	}
	if err := load(); err != nil {
		return err
	}
	if err := a.Step(ctx, func() { a.replay = nil }); err != nil {
		return err
	}
	return replay.Check(ctx, a.launch)
}
