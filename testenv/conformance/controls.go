package conformance

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/model"
)

var controlScenarios = []scenario{
	{name: "interrupt", run: interrupt, main: true},
	{name: "interrupt at an approval", run: interruptAtApproval},
	{name: "interrupt at launch", run: interruptAtLaunch},
	{name: "compact", run: compact},
	{name: "compaction fails", run: compactionFails},
	{name: "clear", run: clearContext},
	{name: "model", run: changeModel},
	{name: "effort", run: changeEffort},
	{name: "plan mode", run: planMode},
}

// neverKilled leaves an interrupt to the agent's own means.
var neverKilled = keys{"timeouts": "{interrupt: 10m}"}

func (c *trial) interrupt(turn bus.Sent) {
	c.Helper()
	c.Do(&schema.Interrupt{Turn: turn.ID}, applied)
	c.Ending(turn, cancelled)
}

// interrupt cuts a stream, and then a tool, and spares what is queued.
func interrupt(c *trial) {
	c.start(neverKilled)
	sleeper := testenv.NewSleeper()
	streaming := c.Say(model.Say("so far") + model.Hold("streaming"))
	inTool, last := c.Say(model.Shell("cd . && "+string(sleeper))), c.Say(model.Say("still here"))
	c.model.Await(c, "streaming")
	c.interrupt(streaming)
	sleeper.Await(c, 1)
	c.interrupt(inTool)
	sleeper.Await(c, 0)
	c.equal(c.Ending(last, completed).Text, "still here")
	c.equal(fmt.Sprint(strings.Count(testenv.Outline(c.History()), "session.status starting")), "1")
}

func interruptAtApproval(c *trial) {
	c.start(keys{"approvals": "ask", "timeouts": neverKilled["timeouts"]})
	sent := c.Say(model.Shell("touch unapproved"))
	request := c.Await(schema.EventApprovalRequested).Request
	c.interrupt(sent)
	c.equal(string(c.Await(schema.EventApprovalResolved).Decision), string(schema.DecisionCancelled))
	c.Refused(&schema.Approval{Request: request, Decision: schema.DecisionAllow}, schema.CodeUnknownRequest)
	c.equal(c.Turn(model.Say("fine")), "fine")
}

// interruptAtLaunch comes while the agent starts, and then just as it is handed a message.
func interruptAtLaunch(c *trial) {
	c.start(neverKilled)
	for _, moment := range []schema.Status{schema.StatusStarting, schema.StatusRunning} {
		sent := c.Say(model.Hold("never"))
		c.AwaitStatus(moment, "")
		c.interrupt(sent)
		c.AwaitStatus(schema.StatusIdle, "")
	}
	c.equal(c.Turn(model.Say("fine")), "fine")
}

// compact resumes the agent, and its summary outlasts a restart.
func compact(c *trial) {
	c.start(nil)
	if c.lacks(schema.AbilityCompact, &schema.Compact{}) {
		return
	}
	for range 3 { // agents keep the newest part as it is
		c.Turn(model.Big(100_000))
	}
	c.Do(&schema.Stop{}, applied)
	c.Do(&schema.Compact{}, applied)
	c.holds(testenv.Outline(c.History()), "response.compaction.in_progress\nresponse.compaction.completed")
	c.Do(&schema.Stop{}, applied)
	c.equal(c.Turn(model.Say("after")), "after")
	conversation := c.model.Last(c).Conversation
	c.holds(conversation, model.Summary)
	if len(conversation) > 300_000 {
		c.Fatalf("the context still has %d bytes", len(conversation))
	}
}

func compactionFails(c *trial) {
	if !c.can(schema.AbilityCompact) {
		return
	}
	c.start(nil)
	for range 3 {
		c.Turn(model.WhenCompacting(model.Fail(http.StatusUnauthorized)) + model.Big(100_000))
	}
	c.Do(&schema.Compact{}, schema.OutcomeFailed)
	c.omits(testenv.Outline(c.History()), string(schema.EventCompactionCompleted))
}

func clearContext(c *trial) {
	c.start(nil)
	c.shell("printf '4%s' 2-kept > file; echo the word is plum")
	c.Do(&schema.Clear{}, applied)
	seen := c.shell("cat file")
	c.holds(seen, "42-kept")
	c.omits(seen, "plum")
}

func changeModel(c *trial) {
	c.start(nil)
	if c.lacks(schema.AbilityModel, &schema.ModelChange{Model: &c.agent.OtherModel}) {
		return
	}
	c.Turn("the word is plum")
	var models []schema.Model
	var err error
	testenv.Eventually(c, func() error {
		if models, err = c.fleet.Client.Models(testenv.Context(c), c.ID); schema.CodeOf(err) == schema.CodeNotReady {
			return err
		}
		return nil
	})
	c.check(err)
	if defaults := slices.DeleteFunc(models, func(m schema.Model) bool { return !m.Default }); len(defaults) != 1 {
		c.Fatalf("the default models are %+v", defaults)
	}
	uses := func(name string) {
		c.Helper()
		c.Turn(model.Say("hi"))
		c.holds(c.model.Last(c).Model, name)
		c.holds(c.model.Last(c).Conversation, "plum")
	}
	c.Send(&schema.ModelChange{Model: &c.agent.OtherModel})
	uses(c.agent.OtherModel)

	// A model that does not exist is refused by name: at once, or else by its first turn.
	if result := c.Result(c.Send(&schema.ModelChange{Model: new("nope")})); result.Outcome == applied {
		c.holds(c.Ending(c.Say("hi"), schema.EventResponseFailed).Error.Message, "nope")
		c.Do(&schema.ModelChange{Model: &c.agent.OtherModel}, applied)
	} else {
		c.holds(result.Error.Message, "nope")
	}
	c.Do(&schema.Stop{}, applied)
	uses(c.agent.OtherModel)
	c.Do(&schema.ModelChange{}, applied)
	uses(c.agent.Model)
}

func changeEffort(c *trial) {
	c.start(nil)
	if c.lacks(schema.AbilityEffort, &schema.EffortChange{Effort: new("low")}) {
		return
	}
	effort := func() string {
		c.Helper()
		c.Turn(model.Say("hi"))
		return c.model.Last(c).Effort
	}
	usual := effort()
	c.omits(usual, c.agent.Effort)
	c.Do(&schema.EffortChange{Effort: &c.agent.Effort}, applied)
	c.equal(effort(), c.agent.Effort)
	c.holds(c.Refused(&schema.EffortChange{Effort: new("bogus")}, schema.CodeInvalid), "bogus")
	c.Do(&schema.Stop{}, applied)
	c.equal(effort(), c.agent.Effort)
	c.Do(&schema.EffortChange{}, applied)
	c.equal(effort(), usual)
}

// planMode lets nothing be changed unasked, even where tools are allowed, and
// outlasts a restart.
func planMode(c *trial) {
	c.start(nil)
	enable := &schema.PlanModeChange{Enabled: new(true)}
	if c.lacks(schema.AbilityPlanMode, enable) {
		return
	}
	c.Turn("hello")
	c.Do(enable, applied)
	for range 2 {
		sent := c.Say(model.Shell("touch planned"))
		for update, err := range c.fleet.Client.Follow(testenv.Context(c), sent) {
			if c.check(err); update.Event != nil && update.Event.Type == schema.EventApprovalRequested {
				c.Send(&schema.Approval{Request: update.Event.Request, Decision: schema.DecisionDeny})
			}
		}
		c.equal(fmt.Sprint(c.Info().PlanMode), "true")
		c.Do(&schema.Stop{}, applied)
	}
	c.Do(&schema.PlanModeChange{}, applied)
	c.holds(c.shell(`touch done; echo "files:" * .`), "files: done .")
}
