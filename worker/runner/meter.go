package runner

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/session"
)

// tally is what model calls have used, on its way to the machine.
type tally struct {
	// capped says that calls must ask first. Otherwise none waits for the log.
	capped atomic.Bool

	mu    sync.Mutex
	spent schema.Budget
}

func (t *tally) take() (spent schema.Budget) {
	t.mu.Lock()
	defer t.mu.Unlock()
	spent, t.spent = t.spent, spent
	return spent
}

func (r *Runner) bookSpending() {
	if spent := r.tally.take(); spent != (schema.Budget{}) {
		r.handle(session.Metered{Spent: spent})
	}
}

// meter is a proxy.Meter.
type meter struct {
	run *agentRun
	// calls holds a token for each that is under way in a session with a budget.
	calls chan struct{}
}

// maxCappedCalls bounds how far one session can overshoot its budget.
const maxCappedCalls = 8

func (m meter) Admit(ctx context.Context) (done func(), err error) {
	r := m.run.owner()
	if !r.tally.capped.Load() {
		return r.Nudge, nil
	}
	select {
	case m.calls <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	done = func() {
		<-m.calls
		r.Nudge()
	}
	if err := r.inLoop(ctx, func() *schema.Error {
		r.bookSpending()
		_, err := session.Ask(r.machine, time.Now(), session.CallModel{})
		return err
	}); err != nil {
		done()
		return nil, err
	}
	return done, nil
}

func (m meter) Count(usage schema.Usage) {
	t := &m.run.owner().tally
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spent = t.spent.Plus(schema.Budget{USD: m.run.config.Prices.Most(usage), Tokens: usage.Tokens()})
}
