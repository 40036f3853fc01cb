package runner

import "slices"

// LeftUnsaved reports, after Run, that this worker's copy has files which the log's checkpoint lacks.
func (r *Runner) LeftUnsaved() bool {
	state := r.machine.State()
	// The last step may not have reached the log.
	uncommitted := !slices.Equal(state.Saved.Layers, r.journal.layers)
	return state.Saved.Holder == r.host.Name && (state.Activity.Unsaved || uncommitted)
}
