package runner

import (
	"context"
	"sync"

	"github.com/drover/drover/worker/panics"
)

// group is goroutines that are ended together.
type group struct {
	ctx     context.Context
	cancel  context.CancelFunc
	onPanic func(error)
	running sync.WaitGroup
}

func newGroup(ctx context.Context, onPanic func(error)) *group {
	g := &group{onPanic: onPanic}
	g.ctx, g.cancel = context.WithCancel(ctx)
	return g
}

func (g *group) start(work func()) { g.running.Go(panics.Guard(work, g.onPanic)) }

func (g *group) stop() {
	g.cancel()
	g.running.Wait()
}
