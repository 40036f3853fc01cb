package puppet

import (
	"context"
	"sync/atomic"

	"github.com/drover/drover/worker/harness"
)

// Place is where a Buggy driver panics.
type Place string

// The places. InOutput is on whichever of the driver's own goroutines reports a finished item.
const (
	InStart  Place = "start"
	InDo     Place = "do"
	InOutput Place = "output"
	InClose  Place = "close"
)

// Buggy is a real driver that panics once.
type Buggy struct {
	harness.Driver
	in       Place
	panicked *atomic.Bool
}

// WithBug returns a driver that panics the first time that it comes to a place.
func WithBug(driver harness.Driver, in Place) Buggy { return Buggy{driver, in, new(atomic.Bool)} }

func (b Buggy) pass(place Place) {
	if place == b.in && b.panicked.CompareAndSwap(false, true) {
		panic("a bug in " + place)
	}
}

// Configure implements harness.Configurable.
func (b Buggy) Configure(screen []byte) (_ harness.Driver, err error) {
	if configurable, is := b.Driver.(harness.Configurable); is {
		b.Driver, err = configurable.Configure(screen)
	}
	return b, err
}

// Start implements harness.Driver.
func (b Buggy) Start(ctx context.Context, launch harness.Launch) (harness.Agent, error) {
	b.pass(InStart)
	emit := launch.Emit
	launch.Emit = func(event harness.Event) {
		if _, isOutput := event.(harness.Output); isOutput {
			b.pass(InOutput)
		}
		emit(event)
	}
	agent, err := b.Driver.Start(ctx, launch)
	return buggyAgent{agent, b}, err
}

type buggyAgent struct {
	harness.Agent
	bug Buggy
}

func (a buggyAgent) Do(ctx context.Context, op harness.Op) error {
	a.bug.pass(InDo)
	return a.Agent.Do(ctx, op)
}

func (a buggyAgent) Close(ctx context.Context) error {
	defer a.bug.pass(InClose)
	return a.Agent.Close(ctx)
}
