package claude

import (
	"regexp"
	"slices"
	"time"
)

// The CLI runs its sub-agents in the background unless the model asks otherwise. When one is done,
// its result is queued as a notification, which joins the run under way or else starts a new one.

// task is an entry of the CLI's list of background work.
type task struct {
	// Ambient tasks are the CLI's housekeeping.
	Ambient bool `json:"ambient"`
	// Kind is given by the headless CLI.
	Kind string `json:"task_type"`
	// ID and Label are given by the Stop hook.
	ID    string `json:"id"`
	Label string `json:"type"`
}

func (t task) isSubagent() bool {
	return !t.Ambient && (t.Kind == "local_agent" || t.Kind == "remote_agent" || t.Label == "subagent")
}

// headlessSubagents follows the sub-agents of the headless CLI, which reports the state "idle"
// only when none runs and no notification is queued.
type headlessSubagents struct {
	running bool
	// unsettled holds from the start of one until the CLI is idle with none running.
	unsettled bool
}

// wakeUnknown reports that all are done, and that the CLI has yet to show whether it starts
// another run for their results. Its next frame tells, so the turn stays open until then.
func (s headlessSubagents) wakeUnknown() bool { return s.unsettled && !s.running }

func (a *agent) tasksChanged(tasks []task) {
	a.tasks = slices.ContainsFunc(tasks, func(t task) bool { return !t.Ambient })
	a.subagents.running = slices.ContainsFunc(tasks, task.isSubagent)
	if a.subagents.running {
		a.subagents.unsettled = true
		a.loop.SetSubagents(true)
	}
	if a.tasks {
		a.loop.CheckBackground(true)
	} else {
		a.loop.TasksEnded()
	}
}

func (a *agent) settleSubagents() {
	if a.subagents.wakeUnknown() {
		a.subagents.unsettled = false
		a.loop.SetSubagents(false)
	}
}

// wakePatience is how long an idle screen may take to start a run for a sub-agent's result. It
// starts none if a person has stopped the sub-agent, or has pressed Escape.
const wakePatience = 10 * time.Second

var notifiedTask = regexp.MustCompile(`<task-id>([^<]+)</task-id>`)

// screenSubagents follows the sub-agents of the CLI on its screen. Its status file says "idle"
// between a run and the next one that a queued notification starts, so that cannot be used.
type screenSubagents struct {
	// byID holds those that work, and those whose result has not entered the conversation.
	byID map[string]subagentState
	// awaited says that there were some when the last run ended.
	awaited bool
	// runEndedAt is when that was.
	runEndedAt time.Time
}

type subagentState int

const (
	subagentWorking subagentState = iota + 1
	subagentResultQueued
)

func (s *screenSubagents) working(id string) {
	if s.byID == nil {
		s.byID = map[string]subagentState{}
	}
	if s.byID[id] == 0 {
		s.byID[id] = subagentWorking
	}
}

func (s *screenSubagents) follow(seen signal) {
	switch seen.Type {
	case "row":
		if seen.Agent != "" && seen.Door == "prompt" {
			s.working(seen.Agent)
		}
		if seen.Door == "prompt" || seen.Door == "delivery" {
			for _, match := range notifiedTask.FindAllStringSubmatch(seen.Message.Content.text(), -1) {
				delete(s.byID, match[1])
			}
		}
	case "queued":
		for _, match := range notifiedTask.FindAllStringSubmatch(seen.Message.Content.text(), -1) {
			if s.byID[match[1]] == subagentWorking {
				s.byID[match[1]] = subagentResultQueued
			}
		}
	case "subagent-ended":
		// One that ran in the foreground queues no result. Any other has queued it by now.
		if s.byID[seen.Agent] == subagentWorking {
			delete(s.byID, seen.Agent)
		}
	case "tasks":
		for _, task := range seen.Tasks {
			if task.isSubagent() {
				s.working(task.ID)
			}
		}
	case "ended":
		s.awaited = len(s.byID) > 0
		s.runEndedAt = time.Now()
	}
}

// giveUpOnWake forgets the sub-agents once the screen has been idle for too long.
func (s *screenSubagents) giveUpOnWake(idleSince time.Time) {
	if time.Since(idleSince) > wakePatience && time.Since(s.runEndedAt) > wakePatience {
		*s = screenSubagents{}
	}
}
