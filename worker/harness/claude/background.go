package claude

import (
	"slices"
	"time"

	"github.com/drover/drover/worker/harness"
)

type background struct {
	strays  harness.Strays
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
		b.recheck = time.After(harness.StrayPoll)
	}
}

func (a *agent) checkBackground() {
	b := &a.background
	active := b.tasks || b.strays.Any(a.peer.PID())
	b.recheck = nil
	if active && !b.tasks {
		b.recheck = time.After(harness.StrayPoll)
	}
	if active != b.active {
		b.active = active
		a.emit(harness.Background{Active: active})
	}
}
