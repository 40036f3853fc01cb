package pi

import (
	"context"
	_ "embed"
	"path"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

//go:embed screen.js
var screenExtension []byte

// TerminalDriver starts Pi's TUI. In it screen.js speaks the RPC protocol, over pipes
// of its own, so nothing is ever typed into the screen or read from it.
type TerminalDriver struct{}

// Spec implements harness.Driver.
func (TerminalDriver) Spec() harness.Spec {
	spec := Driver{}.Spec()
	spec.Abilities = append(spec.Abilities, schema.AbilityScreen)
	return spec
}

// Start implements harness.Driver.
func (TerminalDriver) Start(ctx context.Context, launch harness.Launch) (harness.Agent, error) {
	return start(ctx, launch, true)
}

// onScreen takes what only a person can cause, and reports whether the frame was that.
func (a *agent) onScreen(f *frame) bool {
	switch {
	case f.Type == "drover_answered":
		a.answeredOnScreen(f.ID, f.Enabled)
	case f.Type == "drover_blocked":
		a.loop.Emit(harness.Blocked{Active: f.Enabled})
	case f.Type == "drover_plan":
		if f.Enabled != a.planning {
			a.planning = f.Enabled
			a.loop.Emit(harness.PlanModeChanged{Enabled: f.Enabled})
		}
	case f.Type == "drover_choice":
		a.chose(settings{f.Data.Model.ID, f.Data.Effort})
	case f.Type == "drover_session":
		a.session, a.announced = strings.TrimSuffix(path.Base(f.Data.File), ".jsonl"), false
		if f.Data.Messages == 0 {
			a.loop.Emit(harness.Cleared{})
		} else {
			a.announce()
		}
	case f.Type == "compaction_start" && f.Reason == "manual" && !a.compacting:
		a.typedCompaction = true
		a.loop.Emit(harness.CompactionStarted{})
	case f.Type == "compaction_end" && f.Reason == "manual" && a.typedCompaction:
		a.typedCompactionEnded(f)
	default:
		return false
	}
	return true
}

func (a *agent) typedCompactionEnded(f *frame) {
	if a.typedCompaction = false; f.Result == nil {
		a.loop.Emit(harness.CompactionEnded{Error: compactionFailure(f.ErrorMessage, a.inForce.model)})
	} else {
		a.loop.Emit(harness.CompactionEnded{Usage: f.Result.Usage.of(a.inForce.model)})
	}
	if op := a.next; op != nil {
		a.next = nil
		_ = a.send(*op) // no other message's turn can be open
	}
}

func (a *agent) answeredOnScreen(ref string, allowed bool) {
	if !a.approvals[ref] {
		return
	}
	delete(a.approvals, ref)
	withdrawn := harness.ApprovalWithdrawn{Ref: ref, Decision: schema.DecisionDeny}
	if allowed {
		withdrawn.Decision = schema.DecisionAllow
	}
	a.loop.Emit(withdrawn)
}

func (a *agent) chose(now settings) {
	var switched harness.Switched
	if now.model != a.inForce.model {
		switched.Model, a.settings.model = now.model, now.model
	}
	if now.effort != a.inForce.effort {
		switched.Effort, a.settings.effort = now.effort, now.effort
	}
	if a.inForce = now; switched != (harness.Switched{}) {
		a.loop.Emit(switched)
	}
}
