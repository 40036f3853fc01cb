package shell

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/sandbox"
)

const (
	restartTimeout = 30 * time.Second
	// The sandbox's grace is kept within these bounds: bash needs a moment to save
	// its state, and the worker does not wait long for an interrupt.
	minGrace, maxGrace = 500 * time.Millisecond, 4 * time.Second
	killTimeout        = 4 * time.Second
)

type turn struct {
	id, script  string
	interrupted chan struct{}
}

// run takes a turn to its TurnEnded. After an error the agent cannot go on.
func (a *agent) run(t *turn) error {
	if err := a.reviveBash(); err != nil {
		return err
	}
	var earlier []sandbox.ProcessInfo
	if a.background {
		var err error
		if earlier, err = a.jobs(); err != nil {
			return err
		}
	}
	if err := a.writeScript(t.script); err != nil {
		return err
	}
	t.script = ""
	item := schema.Item{ID: "msg_" + rand.Text(), Type: schema.ItemMessage, Role: schema.RoleAssistant}
	if err := a.record(func(offset int, text string) { a.Delta(item.ID, offset, text) }); err != nil {
		return err
	}

	ended := harness.TurnEnded{Turn: t.id}
	result, err := a.bash.source(a.life, scriptFile, a.terminal.Path, t.interrupted)
	switch {
	case err == nil:
		ended.ExitCode = &result.status
		if result.tooLarge {
			ended.Error = schema.Errorf(schema.CodeCheckpointFailed, "the exported variables are too large to save")
		} else {
			a.remember(result)
		}
	case errors.Is(err, errExited):
		ended.ExitCode = new(a.bash.process.ExitCode())
		a.buryBash(false)
		err = nil
	case errors.Is(err, errInterrupted):
		ended.Cancelled = true
		if err = a.endAllBut(earlier); err == nil {
			a.buryBash(true)
		}
	}
	// With no job at the script's end, nothing can start one or write any more.
	alone := false
	if err == nil {
		var jobs []sandbox.ProcessInfo
		jobs, err = a.jobs()
		alone = err == nil && len(jobs) == 0
	}
	if item.Text = a.finishRecording(alone && a.bash != nil); item.Text != "" && a.life.Err() == nil {
		a.Emit(harness.Output{Item: item})
	}
	if err == nil && (!alone || a.background) {
		err = a.reportBackground()
	}
	if err != nil {
		return err
	}
	if err := a.state.save(a.Sandbox.HomeFiles()); err != nil {
		a.Log.Warn().Err(err).Msg("cannot save the shell's state")
		ended.Error = schema.Errorf(schema.CodeCheckpointFailed, "the shell's folder and variables could not be saved")
	}
	a.busy.Store(false)
	a.Emit(ended)
	return nil
}

func (a *agent) writeScript(script string) error {
	// Some file systems flush a file that is renamed over another.
	_ = a.Sandbox.HomeFiles().Remove(scriptFile)
	return writeOwn(a.Sandbox.HomeFiles(), scriptFile, []byte(script))
}

// reviveBash starts a new bash if the last one has ended.
func (a *agent) reviveBash() error {
	if a.bash != nil {
		select {
		case <-a.bash.process.Done():
			a.buryBash(false)
		default:
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(a.life, restartTimeout)
	defer cancel()
	return a.startBash(ctx)
}

// startBash starts a bash and brings it to the remembered state.
func (a *agent) startBash(ctx context.Context) error {
	b, err := newBash(ctx, a.Sandbox, slices.Concat(a.Command, a.Args))
	if err != nil {
		return err
	}
	script := a.state.script(a.Sandbox.Workspace())
	if a.carry {
		script += `\builtin source ` + b.path(carryFile)
	}
	var restored report
	if err = a.writeScript(script); err == nil {
		restored, err = b.source(ctx, scriptFile, "/dev/null", nil)
	}
	if err != nil {
		b.close()
		return fmt.Errorf("restore the shell's state: %w", err)
	}
	a.bash, a.carry = b, false
	wanted := a.state.Folder
	if a.remember(restored); wanted != "" && a.state.Folder != wanted {
		a.Emit(harness.StateLost{Message: "the shell's folder is gone; it goes on in the workspace"})
	}
	return nil
}

// buryBash takes what an ended bash left. One that was killed outright, or whose
// script took over the exit trap, leaves the state of the turn before.
func (a *agent) buryBash(carry bool) {
	if last, ok := a.bash.lastReport(); ok {
		a.remember(last)
		a.carry = carry
	}
	a.bash.close()
	a.bash = nil
}

func (a *agent) remember(r report) { a.state.update(r, a.bash.given, a.Sandbox.Workspace()) }

// endAllBut ends every process but the spared ones and their descendants. Bash
// goes too: a shell that lived would run the command after the one that was cut.
func (a *agent) endAllBut(spared []sandbox.ProcessInfo) error {
	grace := min(max(a.Sandbox.KillGrace(), minGrace), maxGrace)
	killAt, reminded := time.Now().Add(grace), false
	var warned []sandbox.ProcessInfo
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		processes, err := a.Sandbox.Processes()
		if err != nil {
			return err
		}
		var doomed []sandbox.ProcessInfo
		if spared, doomed = partition(processes, spared); len(doomed) == 0 {
			return nil
		}
		switch late := time.Since(killAt); {
		case late > killTimeout:
			err = errors.New("an interrupted script's processes outlast SIGKILL")
		case late > 0:
			err = a.Sandbox.Signal(doomed, syscall.SIGKILL)
		case late > -grace/2 && !reminded && len(warned) > 0:
			// A signal that comes as bash forks can be lost on the child, and bash holds
			// its own back until that child ends. A second one would cut its exit trap.
			reminded = true
			err = a.Sandbox.Signal(slices.DeleteFunc(doomed, a.isBash), syscall.SIGTERM)
		default:
			// What a warned process starts is its clean-up, until it is orphaned.
			if _, unwarned := partition(doomed, warned); len(unwarned) > 0 {
				warned = append(warned, unwarned...)
				err = errors.Join(a.Sandbox.Signal(unwarned, syscall.SIGTERM), a.Sandbox.Signal(unwarned, syscall.SIGCONT))
			}
		}
		if err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-a.life.Done():
			return a.life.Err()
		}
	}
}

// partition splits processes, parents first, into the roots with their
// descendants and the rest.
func partition(processes, roots []sandbox.ProcessInfo) (family, rest []sandbox.ProcessInfo) {
	started := make(map[int]uint64, len(roots))
	for _, root := range roots {
		started[root.PID] = root.Started
	}
	inFamily := map[int]bool{}
	for _, process := range processes {
		if at, ok := started[process.PID]; ok && at == process.Started || inFamily[process.Parent] {
			inFamily[process.PID] = true
			family = append(family, process)
		} else {
			rest = append(rest, process)
		}
	}
	return family, rest
}
