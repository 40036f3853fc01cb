package codex

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

type agent struct {
	launch harness.Launch
	loop   harness.Loop[frame]

	// The handshake sets these, and only Do changes them.
	models   []schema.Model
	defaults settings
	settings settings

	// The rest belongs to the loop.
	thread    string
	announced bool
	model     string
	turn      *turn
	// total is the thread's usage as last reported.
	total     tokens
	approvals map[string]*frame
	// commands has the ids of those that still run, also from earlier turns.
	commands map[string]bool
}

// Do implements harness.Agent.
func (a *agent) Do(ctx context.Context, op harness.Op) error {
	wanted := a.settings
	switch op := op.(type) {
	case harness.SetModel:
		wanted.model = op.Model
	case harness.SetEffort:
		wanted.effort = op.Effort
	case harness.SetPlanMode:
		wanted.plan = op.Enabled
	default:
		return a.loop.Run(ctx, func() error { return a.take(op) })
	}
	return a.apply(ctx, wanted)
}

func (a *agent) take(op harness.Op) error {
	switch op := op.(type) {
	case harness.Send:
		return a.send(op)
	case harness.Steer:
		return a.steer(op)
	case harness.Compact:
		return a.compact()
	case harness.Interrupt:
		a.interrupt()
	case harness.Answer:
		a.answer(op)
	default:
		return schema.Errorf(schema.CodeUnsupported, "Codex cannot do %T", op)
	}
	return nil
}

// Models implements harness.Agent.
func (a *agent) Models(context.Context) ([]schema.Model, error) { return slices.Clone(a.models), nil }

// Close implements harness.Agent.
func (a *agent) Close(ctx context.Context) error { return a.loop.Close(ctx) }

func (a *agent) read(f *frame) {
	switch {
	case f.Method == "":
		a.loop.Replied(strings.Trim(string(f.ID), `"`), f)
	case f.ID != nil:
		a.asked(f)
	case f.Method == "serverRequest/resolved":
		a.withdraw(string(f.Params.RequestID))
	case f.Params.ThreadID == a.thread && a.thread != "":
		a.launch.Progress()
		a.notified(f.Method, &f.Params)
	}
	a.settle()
}

func (a *agent) notified(method string, n *notice) {
	t := a.turn
	current := t != nil && t.id == n.TurnID && !t.over
	switch {
	case method == "turn/started":
		a.turnStarted(n.Turn.ID)
	case method == "turn/completed" && t != nil && t.id == n.Turn.ID:
		a.turnCompleted(n.Turn)
	case method == "thread/tokenUsage/updated":
		// The same figures come again on a resume, an interrupt and a compaction.
		if current && n.TokenUsage.Total != a.total {
			t.spend(n.TokenUsage.Last)
		}
		a.total = n.TokenUsage.Total
	case method == "item/completed" && a.commands[n.Item.ID]:
		a.commandEnded(&n.Item)
	case !current:
	case method == "item/started":
		a.itemStarted(&n.Item)
	case method == "item/completed":
		a.itemCompleted(&n.Item)
	case method == "item/agentMessage/delta" && !t.isCompaction:
		a.loop.Stream(n.Delta)
	case method == "model/rerouted":
		t.model = n.ToModel
		a.loop.Problem(harness.Lasting("model %q was asked for, but %q answered", n.FromModel, n.ToModel))
	}
}

func request(method string, p params) func(id string) any {
	return func(id string) any { return outgoing{ID: encode(id), Method: method, Params: &p} }
}

// call makes a request from outside the loop. A *refusal is Codex's own error.
func (a *agent) call(ctx context.Context, method string, p params) (result, error) {
	reply, err := a.loop.Call(ctx, request(method, p))
	if err == nil && reply.Error != nil {
		err = reply.Error
	}
	if err != nil {
		return result{}, fmt.Errorf("%s: %w", method, err)
	}
	return reply.Result, nil
}
