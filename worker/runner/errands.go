package runner

import (
	"context"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/session"
)

var errLetGo = schema.Errorf(schema.CodeNotReady, "the session is not on this worker any more")

// errand is work that another goroutine has the loop do.
type errand struct {
	run       func()
	committed chan struct{}
}

// inLoop has the loop run a step, and returns once what that did is in the log. If
// the context ends before then, the step has been run to its end or never will be.
func (r *Runner) inLoop(ctx context.Context, step func() *schema.Error) (err *schema.Error) {
	ran := make(chan struct{})
	e := errand{committed: make(chan struct{}), run: func() {
		defer close(ran)
		err = step()
	}}
	select {
	case r.errands <- e:
		<-ran
	case <-r.ended:
		return errLetGo
	case <-ctx.Done():
		return errCalledOff
	}
	select {
	case <-e.committed:
		return err
	case <-r.ended:
		return errLetGo
	case <-ctx.Done():
		return errCalledOff
	}
}

// submit gives the machine an input, and returns once that is in the log.
func (r *Runner) submit(ctx context.Context, input session.Input) *schema.Error {
	return r.inLoop(ctx, func() *schema.Error {
		r.machine.Handle(time.Now(), input)
		return nil
	})
}
