package session

import (
	"slices"
	"strings"

	"github.com/drover/drover/schema"
)

// A checkpoint names the paths that it lacks. When the session goes on from that checkpoint, an event
// reports them, and the agent is told with its next message.

// maxUntold bounds what piles up over several moves with no turn between them.
const maxUntold = 8 << 10

// reportLeftBehind returns the loss of the paths that only the holder's copy has, unless
// there are none or this owner has reported them.
func (m *Machine) reportLeftBehind() []schema.Loss {
	paths := m.state.Saved.LeftBehind
	if paths == "" || m.files.leftBehindReported {
		return nil
	}
	m.files.leftBehindReported = true
	return []schema.Loss{{
		Kind:    schema.LostLeftBehind,
		Message: "checkpoints leave out excluded paths, caches and credentials, so these stayed behind: " + paths,
	}}
}

// noteLeftBehind is for a copy that is about to be restored, and so lacks those paths.
func (m *Machine) noteLeftBehind() {
	saved := &m.state.Saved
	hasModel := m.process.grant == nil || m.process.grant.Offer.Metering != schema.MeterFree
	if hasModel && !strings.Contains(saved.Untold, saved.LeftBehind) {
		saved.Untold = schema.Clip(strings.TrimSuffix(saved.LeftBehind+", "+saved.Untold, ", "), maxUntold)
	}
	saved.LeftBehind = ""
	m.files.told = false
}

// tellLeftBehind returns the note for an agent that is handed a turn, or "".
func (m *Machine) tellLeftBehind() string {
	paths := m.state.Saved.Untold
	if paths == "" || m.process.grant.Offer.Metering == schema.MeterFree {
		return ""
	}
	m.files.told = true
	return "[A note from the host, not the user: your files were restored from a checkpoint, which leaves out excluded paths, " +
		"caches and credentials. These are gone, so make them again if you need them: " + paths + "]"
}

// withLeftBehindNote adds that note to a message.
func (m *Machine) withLeftBehindNote(content schema.Content) schema.Content {
	note := m.tellLeftBehind()
	if note == "" {
		return content
	}
	return slices.Concat(content, schema.TextContent(note))
}

// savedLeftBehind takes what a new checkpoint lacks. The note is due until a checkpoint has a
// completed turn that began with it, since the agent may forget any other.
func (m *Machine) savedLeftBehind(paths string) {
	m.state.Saved.LeftBehind = paths
	m.files.leftBehindReported = false
	if m.files.told && m.Closing() && m.turn.end.err == nil && !m.turn.end.cancelled {
		m.state.Saved.Untold = ""
		m.files.told = false
	}
}
