package conformance

import (
	"fmt"
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/model"
)

// ForbiddenPick has a person pick a model on the agent's screen that `models` forbids, and type a
// turn. The script, unless it is empty, writes settings into a trusted workspace that offer such a model.
func ForbiddenPick(t *testing.T, agent Agent, script string, pick func(*testenv.Terminal)) {
	c := startWithOneModel(t, agent, script)
	screen := c.Open(schema.TerminalAgent, "")
	c.Turn("the word is plum " + model.Say("first-answer"))
	screen.AwaitText("first-answer")
	pick(screen)
	c.enter(screen, "typed by-hand")
	refused := c.Await(schema.EventResponseFailed).Error
	c.holds(refused.Error(), string(schema.CodeInvalid), "does not allow the model")

	c.equal(c.Turn(model.Say("queued")), "queued")
	c.Await(completed)
	c.holds(c.model.Last(c).Conversation, "plum")
	// The screen has its own choice, for what a person types.
	screen = c.Open(schema.TerminalAgent, "")
	c.enter(screen, model.Say("typed-answer")+" once-more")
	c.holds(c.Await(completed).Text, "typed-answer")
	c.calledOnly(agent.Model)
}

// ForbiddenByWorkspace has a script write settings into a trusted workspace, which name a
// model that `models` forbids.
func ForbiddenByWorkspace(t *testing.T, agent Agent, script string) {
	c := startWithOneModel(t, agent, script)
	c.equal(c.Turn(model.Say("allowed")), "allowed")
	c.calledOnly(agent.Model)
}

func startWithOneModel(t *testing.T, agent Agent, script string) *trial {
	c := newTrial(t, agent)
	c.start(keys{"models": fmt.Sprintf("[%q]", agent.Model), "trust_workspace": "true"})
	if script != "" {
		c.holds(c.shell(script+" && printf %s-written 42"), "42-written")
		c.Do(&schema.Stop{}, applied)
	}
	return c
}

func (c *trial) calledOnly(allowed string) {
	c.Helper()
	for _, request := range c.model.Requests() {
		c.equal(request.Model, allowed)
	}
}
