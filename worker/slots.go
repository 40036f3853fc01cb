package worker

import (
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/runner"
	"github.com/drover/drover/worker/session"
)

// slots caps the agents that run on a worker. Sessions get one in the order that
// they asked, and an idle one is parked for each that waits.
type slots struct {
	capacity int
	// changed is called when the load may have changed.
	changed func()

	mu      sync.Mutex
	holders map[*runner.Runner]*holder
	waiting []waiter
}

type holder struct {
	use       runner.SlotUse
	idleSince time.Time
}

type waiter struct {
	runner *runner.Runner
	need   runner.Need
	// runsHere is false for a session that can only wait to be moved.
	runsHere bool
}

// acquire reports whether the session has a slot, and otherwise queues it.
func (s *slots) acquire(r *runner.Runner, need runner.Need, runsHere bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The worker has failed since it set this slot aside.
	if !runsHere {
		delete(s.holders, r)
	}
	asking := waiter{r, need, runsHere}
	switch i := slices.IndexFunc(s.waiting, func(w waiter) bool { return w.runner == r }); {
	case i >= 0 && s.waiting[i].runsHere == runsHere:
		s.waiting[i] = asking
	case i >= 0:
		s.waiting[i] = asking
		s.settle()
	case s.holders[r] == nil:
		s.waiting = append(s.waiting, asking)
		s.settle()
	}
	return s.holders[r] != nil
}

func (s *slots) squeeze(r *runner.Runner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = slices.DeleteFunc(s.waiting, func(w waiter) bool { return w.runner == r })
	s.holders[r] = &holder{use: runner.SlotBusy}
	s.settle()
}

func (s *slots) report(r *runner.Runner, use runner.SlotUse) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.holders[r]
	switch {
	case use == runner.SlotNone:
		before := len(s.holders) + len(s.waiting)
		delete(s.holders, r)
		s.waiting = slices.DeleteFunc(s.waiting, func(w waiter) bool { return w.runner == r })
		if before == len(s.holders)+len(s.waiting) {
			return
		}
	case held == nil || use == runner.SlotWanted || use == held.use:
		return
	default:
		held.use, held.idleSince = use, time.Now()
	}
	s.settle()
}

// settle hands out the free slots and frees more.
func (s *slots) settle() {
	short := 0
	s.waiting = slices.DeleteFunc(s.waiting, func(w waiter) bool {
		if !w.runsHere {
			return false
		}
		if len(s.holders) >= s.capacity {
			short++
			return false
		}
		s.holders[w.runner] = &holder{use: runner.SlotBusy}
		w.runner.Nudge()
		return true
	})
	s.changed()
	if short == 0 {
		return
	}
	var idle []*runner.Runner
	for r, held := range s.holders {
		switch held.use {
		case runner.SlotLeaving:
			short--
		case runner.SlotIdle:
			idle = append(idle, r)
		}
	}
	slices.SortFunc(idle, func(a, b *runner.Runner) int { return s.holders[a].idleSince.Compare(s.holders[b].idleSince) })
	for _, r := range idle[:max(0, min(short, len(idle)))] {
		s.holders[r].use = runner.SlotLeaving
		r.Post(session.Leave{Reason: schema.ReasonParked})
	}
}

// nudgeWaiting has the sessions that wait ask again.
func (s *slots) nudgeWaiting() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.waiting {
		w.runner.Nudge()
	}
}

// parkIdle asks every session whose agent is idle to leave.
func (s *slots) parkIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r, held := range s.holders {
		if held.use == runner.SlotIdle {
			r.Post(session.Leave{Reason: schema.ReasonParked})
		}
	}
}

// load returns the slots that are held, and the sessions that need one here.
func (s *slots) load() (running, busy int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, held := range s.holders {
		if held.use == runner.SlotBusy {
			busy++
		}
	}
	for _, w := range s.waiting {
		if w.runsHere {
			busy++
		}
	}
	return len(s.holders), busy
}

// stuck returns the sessions for which no slot here is coming free.
func (s *slots) stuck() []waiter {
	s.mu.Lock()
	defer s.mu.Unlock()
	coming := 0
	for _, held := range s.holders {
		if held.use != runner.SlotBusy {
			coming++
		}
	}
	return slices.DeleteFunc(slices.Clone(s.waiting), func(w waiter) bool {
		if w.runsHere {
			coming--
		}
		return w.runsHere && coming >= 0
	})
}
