package claude

import (
	"slices"
	"time"

	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/sandbox"
)

const backgroundPoll = 500 * time.Millisecond

type background struct {
	// earlier holds the processes that were there before the CLI.
	earlier []sandbox.ProcessInfo
	tasks   bool
	active  bool
	recheck <-chan time.Time
}

func (a *agent) tasksChanged(tasks []task) {
	b := &a.background
	b.tasks = slices.ContainsFunc(tasks, func(t task) bool { return !t.Ambient })
	if b.tasks {
		a.checkBackground()
	} else if b.active {
		// A finished task is about to start a turn, and the session must not look idle in between.
		b.recheck = time.After(backgroundPoll)
	}
}

func (a *agent) checkBackground() {
	b := &a.background
	active := b.tasks || a.hasStrays()
	b.recheck = nil
	if active && !b.tasks {
		b.recheck = time.After(backgroundPoll)
	}
	if active != b.active {
		b.active = active
		a.emit(harness.Background{Active: active})
	}
}

// hasStrays looks for processes that a tool left behind. The CLI's own children,
// such as MCP servers, are not work.
func (a *agent) hasStrays() bool {
	processes, err := a.launch.Sandbox.Processes()
	if err != nil {
		a.launch.Log.Debug().Err(err).Msg("could not list processes")
		return false
	}
	known := map[int]bool{}
	for _, p := range processes {
		same := func(e sandbox.ProcessInfo) bool { return e.PID == p.PID && e.Started == p.Started }
		if p.PID != a.peer.PID() && !known[p.Parent] && !slices.ContainsFunc(a.background.earlier, same) {
			return true
		}
		known[p.PID] = true
	}
	return false
}
