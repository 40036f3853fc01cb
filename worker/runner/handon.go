package runner

import (
	"strings"
	"syscall"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/session"
)

// FailedOn is, after Run, what the session's lease must tell the next owner.
func (r *Runner) FailedOn() []string { return r.machine.FailedOn() }

// judgeFailure decides, once for each launch, whose fault its failure is. It must be called before
// the machine hears of the failure, and returns the error to report.
//
// The worker is at fault only if it also fails a check in which no session has a part. So a bad
// session cannot take a worker out. If the check passes and the cause could still be this machine,
// the session is tried on a worker where it has not failed yet.
func (a *agentRun) judgeFailure(failure *schema.Error) *schema.Error {
	a.judged.Do(func() {
		if a.running.Err() != nil || isRefusal(failure) {
			return
		}
		worker := a.owner().host.Worker
		need := Need{Settings: a.launch.Profile.Settings, FailedOn: a.failedOn}
		if need.Workspace.Path != "" {
			need.Holder = a.owner().host.Name
		}
		var handOn bool
		a.workerFault, handOn = worker.Diagnose(a.running, need.Agent)
		if handOn || mayBeLocal(failure, a.launch) && worker.HasUntried(need) {
			a.owner().log.Warn().Str("code", string(failure.Code)).Msg("the launch failed; handing the session on")
			a.pass(session.HandOn{})
		}
	})
	if a.workerFault != "" {
		return schema.Errorf(failure.Code, "%s (the worker has a fault: %s)", failure.Message, a.workerFault)
	}
	return failure
}

// isRefusal reports that the session asked for something that its agent does not allow.
func isRefusal(failure *schema.Error) bool {
	return failure.Code == schema.CodeInvalid || failure.Code == schema.CodeUnsupported
}

// mayBeLocal reports whether the same launch could succeed on another machine.
func mayBeLocal(failure *schema.Error, launch session.Launch) bool {
	switch failure.Code {
	case schema.CodeLaunchFailed, schema.CodeRequiredTerminalExited, schema.CodeProviderAuth:
		return true
	case schema.CodeWorkspaceFailed:
		cloning := launch.Profile.Settings.Workspace.Git != "" && launch.Saved.Base == ""
		return !cloning || mentionsFullDisk(failure.Message)
	default:
		return false
	}
}

// mentionsFullDisk reads git's complaint, since git exits with the same status for every cause.
func mentionsFullDisk(complaint string) bool {
	complaint = strings.ToLower(complaint)
	return strings.Contains(complaint, syscall.ENOSPC.Error()) || strings.Contains(complaint, syscall.EDQUOT.Error())
}
