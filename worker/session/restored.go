package session

import (
	"slices"
	"time"

	"github.com/drover/drover/schema"
)

// Restored returns the step that tells of a restore from a backup. It is the only use of this Machine: whatever was
// under way at the backup is left for the next owner, which recovers it as after a crash.
func (m *Machine) Restored(now time.Time, from schema.Restored) Step {
	m.now = now
	if m.state.Exists() {
		// A worker may still hold a copy under this token, with files from after the backup.
		m.state.Saved.Token = ""
		// The session may have been in use since the backup, so its time to live starts over.
		m.state.Activity.ActiveAt = now.UTC()
		m.emit(schema.Event{Type: schema.EventSessionRestored, Restored: &from})
	}
	return m.TakeStep(false)
}

// Layers returns those of the session's checkpoint, and those that children which are yet to be made will begin with.
func (s *State) Layers() []schema.Blob {
	layers := slices.Clone(s.Saved.Layers)
	for _, letter := range s.Post.Outbox {
		if letter.Order != nil && letter.Order.Origin != nil {
			layers = append(layers, letter.Order.Origin.Saved.Layers...)
		}
	}
	return layers
}
