package claude

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

var errClosed = errors.New("the agent is closed")

type agent struct {
	launch  harness.Launch
	peer    *harness.Peer
	steps   chan func()
	closing chan struct{}
	close   func()
	ended   chan struct{}
	// cause is why the loop ended.
	cause error

	// The handshake sets these, and only Do changes them.
	models []schema.Model
	effort string
	// workMode is the permission mode outside plan mode.
	workMode string

	// The rest belongs to the loop.
	ready        bool
	lastControl  int
	onResponse   map[string]func(controlResponse)
	approvals    map[string]permissionRequest
	conversation string
	announced    bool
	// model is the id that answers should come from.
	model string
	// notice is told in the next turn.
	notice     *schema.Error
	plan       bool
	turn       *turn
	compaction *compaction
	background background
}

func newAgent(launch harness.Launch, peer *harness.Peer, from origin, strays harness.Strays) *agent {
	a := &agent{
		launch: launch, peer: peer, effort: launch.Effort, workMode: modeDefault,
		steps: make(chan func()), closing: make(chan struct{}), ended: make(chan struct{}),
		onResponse: map[string]func(controlResponse){}, approvals: map[string]permissionRequest{},
		conversation: from.id, announced: from.resumed, background: background{strays: strays},
	}
	a.close = sync.OnceFunc(func() { close(a.closing) })
	go func() {
		defer close(a.ended)
		a.cause = a.loop()
	}()
	return a
}

func (a *agent) loop() error {
	for {
		select {
		case <-a.closing:
			return errClosed
		case step := <-a.steps:
			step()
		case <-a.background.recheck:
			a.checkBackground()
		case line, open := <-a.peer.Lines():
			if !open {
				return a.exited()
			}
			a.read(line)
		}
	}
}

func (a *agent) exited() error {
	select {
	case <-a.closing:
		return errClosed
	default:
	}
	exit := exitError{a.peer.ExitCode()}
	a.emit(harness.Exited{Message: exit.Error()})
	return exit
}

// emit is silent until the start has succeeded, as another may be tried.
func (a *agent) emit(event harness.Event) {
	if a.ready {
		a.launch.Emit(event)
	}
}

func (a *agent) read(line harness.Line) {
	if line.TooLong {
		a.emitError(schema.Errorf(schema.CodeTooLarge, "skipped output of Claude Code that was over %d MiB", harness.MaxLineSize>>20))
		return
	}
	var f frame
	// An unknown frame may use a known name for another type. The other fields are still filled in.
	err := json.Unmarshal(line.Data, &f)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mistyped {
		a.launch.Log.Debug().Int("size", len(line.Data)).Msg("ignored output that is not JSON")
		return
	}
	switch f.Type {
	case "control_response":
		if handle := a.onResponse[f.Response.RequestID]; handle != nil {
			delete(a.onResponse, f.Response.RequestID)
			handle(f.Response)
		}
	case "control_request":
		a.asked(f.RequestID, f.Request)
	case "control_cancel_request":
		a.withdrawn(f.RequestID)
	case "command_lifecycle":
		a.lifecycle(f.CommandUUID, f.State)
	case "stream_event":
		a.streamed(&f)
	case "assistant":
		a.assistantSaid(&f)
	case "user":
		a.toolsReturned(&f)
	case "result":
		a.runEnded(&f)
	case "system":
		a.system(&f)
	case "tool_progress":
		a.launch.Progress()
	}
	a.settle()
}

func (a *agent) system(f *frame) {
	a.launch.Progress()
	if f.Parent != "" {
		return
	}
	switch f.Subtype {
	case "init":
		a.useConversation(f.SessionID)
		if !a.compacting() {
			a.runBegan()
		}
	case "session_state_changed":
		if f.State == "idle" {
			a.wentIdle()
		}
	case "status":
		a.modeIs(f.PermissionMode)
		a.compactionStatus(f)
	case "api_retry":
		a.retrying(f)
	case "background_tasks_changed":
		a.tasksChanged(f.Tasks)
	}
}

// Do implements harness.Agent.
func (a *agent) Do(ctx context.Context, op harness.Op) error {
	switch op := op.(type) {
	case harness.Send:
		return a.handOverMessage(ctx, op.Content, func(m userMessage) <-chan error { return a.send(op.Turn, m) })
	case harness.Steer:
		return a.handOverMessage(ctx, op.Content, func(m userMessage) <-chan error { return a.steer(op.Turn, m) })
	case harness.Interrupt:
		return a.handOver(ctx, a.interrupt)
	case harness.Answer:
		return a.handOver(ctx, func() <-chan error { return a.answer(op) })
	case harness.Compact:
		return a.handOver(ctx, a.compact)
	case harness.SetModel:
		return a.setModel(ctx, op.Model)
	case harness.SetEffort:
		return a.setEffort(ctx, op.Effort)
	case harness.SetPlanMode:
		return a.setPlanMode(ctx, op.Enabled)
	default:
		return schema.Errorf(schema.CodeUnsupported, "Claude Code cannot do %T", op)
	}
}

// Models implements harness.Agent.
func (a *agent) Models(context.Context) ([]schema.Model, error) {
	if len(a.models) == 0 {
		return nil, schema.Errorf(schema.CodeUnsupported, "Claude Code lists no models")
	}
	return slices.Clone(a.models), nil
}

// Close implements harness.Agent.
func (a *agent) Close(ctx context.Context) error {
	a.close()
	// The end of input alone would let a running tool finish.
	a.peer.Write(controlFrame{Type: "control_request", RequestID: "end", Request: &control{Subtype: "end_session"}})
	err := a.peer.Stop(ctx)
	<-a.ended
	return err
}

// handOver runs a step in the loop and waits for the write that it returns.
func (a *agent) handOver(ctx context.Context, step func() <-chan error) error {
	written := make(chan (<-chan error), 1)
	select {
	case a.steps <- func() { written <- step() }:
	case <-a.ended:
		return a.cause
	case <-ctx.Done():
		return ctx.Err()
	}
	outcome, err := await(ctx, a, written)
	if err != nil {
		return err
	}
	failure, err := await(ctx, a, outcome)
	if err != nil {
		return err
	}
	return failure
}

// inLoop runs a step that writes nothing.
func (a *agent) inLoop(ctx context.Context, step func()) error {
	return a.handOver(ctx, func() <-chan error {
		step()
		return settled(nil)
	})
}

func await[T any](ctx context.Context, a *agent, ready <-chan T) (value T, err error) {
	select {
	case value = <-ready:
		return value, nil
	case <-a.ended:
		if len(ready) > 0 {
			return <-ready, nil
		}
		return value, a.cause
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func settled(err error) <-chan error {
	outcome := make(chan error, 1)
	outcome <- err
	return outcome
}

// request sends a control from the loop, which also handles its response.
func (a *agent) request(request control, handle func(controlResponse)) <-chan error {
	a.lastControl++
	id := strconv.Itoa(a.lastControl)
	a.onResponse[id] = handle
	return a.peer.Write(controlFrame{Type: "control_request", RequestID: id, Request: &request})
}

// refusal is the CLI's error response to a control.
type refusal struct{ code, message string }

func (r refusal) Error() string { return r.message }

// call sends a control from outside the loop and waits for its response.
func (a *agent) call(ctx context.Context, request control) (reply controlReply, err error) {
	responded := make(chan controlResponse, 1)
	// A write fails when the CLI has ended, and the wait below tells how.
	err = a.inLoop(ctx, func() { a.request(request, func(r controlResponse) { responded <- r }) })
	if err != nil {
		return reply, err
	}
	response, err := await(ctx, a, responded)
	switch {
	case err != nil:
	case response.Subtype != "success":
		err = refusal{response.ErrorCode, response.Error}
	case len(response.Response) > 0:
		err = json.Unmarshal(response.Response, &reply)
	}
	if err != nil {
		return reply, fmt.Errorf("%s: %w", request.Subtype, err)
	}
	return reply, nil
}
