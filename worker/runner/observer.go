package runner

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/session"
)

// Observer is told what a worker does, from many goroutines. It must not block.
type Observer interface {
	// Committed is called for an event that this worker has logged, and never for one
	// that it only reads or publishes.
	Committed(agent string, event *schema.Event)
	// TurnBegan has the time since the message's admission, and the next two that
	// since the turn began. They are left out for a turn that began on another worker.
	TurnBegan(agent string, waited time.Duration)
	FirstOutput(agent string, after time.Duration)
	TurnEnded(agent string, took time.Duration)
	// Checkpointed has the size of the new layer, which is 0 if nothing had changed.
	Checkpointed(took time.Duration, bytes int64, failed bool)
	LeaseLost()
}

// Unobserved is the Observer of a worker that has none.
type Unobserved struct{}

func (Unobserved) Committed(string, *schema.Event)         {} //nolint:revive // as in Observer
func (Unobserved) TurnBegan(string, time.Duration)         {} //nolint:revive // as in Observer
func (Unobserved) FirstOutput(string, time.Duration)       {} //nolint:revive // as in Observer
func (Unobserved) TurnEnded(string, time.Duration)         {} //nolint:revive // as in Observer
func (Unobserved) Checkpointed(time.Duration, int64, bool) {} //nolint:revive // as in Observer
func (Unobserved) LeaseLost()                              {} //nolint:revive // as in Observer

// Queue is the messages that wait in a session, and what they wait for.
type Queue struct {
	store.Backlog
	Reason schema.Reason
}

// timedTurn is a turn that began under this owner.
type timedTurn struct {
	id, agent string
	began     time.Time
	spoke     atomic.Bool
}

// observe follows a step that has just been committed.
func (r *Runner) observe(events []schema.Event) {
	state, observer := r.machine.State(), r.host.Observer
	agent := state.Profile.Settings.Agent
	for i := range events {
		event := &events[i]
		observer.Committed(agent, event)
		switch turn := r.timed.Load(); {
		case event.Type == schema.EventResponseCreated && event.SteeredInto == "":
			r.timed.Store(&timedTurn{id: event.Turn, agent: agent, began: event.Time})
			if i := slices.IndexFunc(state.Jobs, func(j session.Job) bool { return j.ID == event.Turn }); i >= 0 && !state.Jobs[i].QueuedAt.IsZero() {
				observer.TurnBegan(agent, event.Time.Sub(state.Jobs[i].QueuedAt))
			}
		case turn == nil || turn.id != event.Turn:
		case event.Type.IsEnding():
			r.timed.Store(nil)
			observer.TurnEnded(turn.agent, time.Since(turn.began))
		case event.Item != nil && event.Item.Type != schema.ItemError && (event.Item.Role == "" || event.Item.Role == schema.RoleAssistant):
			r.observeOutput()
		}
	}
	if count, oldest, reason := state.Backlog(); count > 0 {
		r.queue.Store(&Queue{store.Backlog{Count: count, Oldest: oldest}, reason})
	} else {
		r.queue.Store(nil)
	}
}

// observeOutput may be called outside the loop.
func (r *Runner) observeOutput() {
	if turn := r.timed.Load(); turn != nil && !turn.spoke.Swap(true) {
		r.host.Observer.FirstOutput(turn.agent, time.Since(turn.began))
	}
}

func (r *Runner) observeCheckpoint(began time.Time, before []schema.Blob, outcome session.Checkpointed) {
	var bytes int64
	for _, layer := range outcome.Layers {
		if !slices.Contains(before, layer) {
			bytes += layer.Size
		}
	}
	r.host.Observer.Checkpointed(time.Since(began), bytes, outcome.Error != nil)
}

// Queue is as of the last commit. It is nil if no message waits.
func (r *Runner) Queue() *Queue { return r.queue.Load() }
