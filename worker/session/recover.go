package session

import (
	"time"

	"github.com/drover/drover/schema"
)

// A recover command gives a session a whole checkpoint again. It waits its place in the queue and launches the agent,
// so that files are given up only when a launch has just found them lost, never on the caller's word.
// If the launch succeeds, the worker has the files, and they are all saved anew.

// CheckpointLost is the error of a launch whose checkpoint is gone for good. The state says how: "missing" or "damaged".
func CheckpointLost(session, state string) *schema.Error {
	lost := schema.Errorf(schema.CodeCheckpointFailed,
		"the session's checkpoint is %s; to go on with the conversation but without the files, send the recover command: drover recover %s",
		state, session)
	lost.Retryable = false
	return lost
}

func isCheckpointLost(err *schema.Error) bool {
	return err.Code == schema.CodeCheckpointFailed && !err.Retryable
}

// giveUpLostFiles carries out a recover command whose launch has failed, and reports whether it did.
func (m *Machine) giveUpLostFiles(launchErr *schema.Error) bool {
	if m.state.Activity.Turn != nil || len(m.state.Jobs) == 0 || !isCheckpointLost(launchErr) {
		return false
	}
	job := m.state.Jobs[0]
	if job.Command != schema.CommandRecover {
		return false
	}
	// The conversation's id stays. An agent that finds no record of it is told it from the log.
	saved := &m.state.Saved
	saved.Layers, saved.At = nil, time.Time{}
	saved.Base, saved.Patches = "", 0
	saved.Token = ""
	m.files = files{}
	m.state.Activity.Failure = nil

	loss := schema.Loss{Kind: schema.LostFiles, Message: "the checkpoint was lost, so the files and the home start over"}
	untold := "all files that you had made or changed, because the checkpoint itself was lost"
	if m.state.Profile.Settings.Workspace.Path != "" {
		loss = schema.Loss{Kind: schema.LostAgentState, Message: "the checkpoint was lost, and with it the home; the workspace is untouched"}
		untold = "all files in your home, because the checkpoint itself was lost"
	}
	if m.process.grant.Offer.Metering != schema.MeterFree {
		saved.Untold = untold
	}
	m.emit(schema.Event{Type: schema.EventSessionRecovered, Lost: []schema.Loss{loss}})
	m.finishControl(job, schema.OutcomeApplied, nil)
	return true
}

// beginRewrite carries out a recover command whose launch has succeeded.
func (m *Machine) beginRewrite(job Job) {
	m.state.Activity.Control = job.Key
	m.files.stale = true
	m.files.failure = nil
}

// rewriting reports that a checkpoint must not build on the committed one.
func (m *Machine) rewriting() bool {
	job := m.state.job(m.state.Activity.Control)
	return job != nil && job.Command == schema.CommandRecover
}

// advanceRewrite finishes a recover command once its checkpoint is committed or has failed.
func (m *Machine) advanceRewrite(job Job) bool {
	if !m.flushFiles() {
		return false
	}
	outcome := schema.OutcomeApplied
	if m.files.failure != nil {
		outcome = schema.OutcomeFailed
	}
	m.finishControl(job, outcome, m.files.failure)
	return true
}
