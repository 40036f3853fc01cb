package session

// Cloned says that a Launch or an OpenTerminal has put the whole clone in place.
type Cloned struct{ Commit string }

// NeedsClone reports that the session has a git workspace, and no files yet.
func (s *State) NeedsClone() bool {
	return s.Profile.Settings.Workspace.Git != "" && s.Saved.Base == "" && len(s.Saved.Layers) == 0
}

func (c Cloned) applyTo(m *Machine) { m.state.Saved.Base, m.files.stale = c.Commit, true }

// loseClone is for files that are rolled back. If no checkpoint has them, the
// clone is made again.
func (m *Machine) loseClone() {
	if len(m.state.Saved.Layers) == 0 {
		m.state.Saved.Base = ""
	}
}
