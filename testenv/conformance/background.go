package conformance

import (
	"fmt"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/worker"
)

var backgroundScenarios = []scenario{
	{name: "own sub-agent", run: ownSubagent, long: true},
	{name: "killed command", run: killedCommandIsNamed, long: true},
}

// subagentCalls start a sub-agent in the background, for each CLI that can. Drover turns off those of
// Codex and OpenCode, and those of Qwen Code on its screen. Gemini CLI's run inside their tool call.
var subagentCalls = map[string]struct{ tool, input string }{
	"claude":  {"Agent", `{"description":"help","prompt":%q}`},
	"qwen":    {"agent", `{"description":"help","subagent_type":"general-purpose","prompt":%q}`},
	"copilot": {"task", `{"description":"help","name":"helper","agent_type":"general-purpose","mode":"background","prompt":%q}`},
}

// ownSubagent checks that the session is not at rest, without a reason, before the model has seen
// the sub-agent's result. A CLI may keep its turn open for that, or start another.
func ownSubagent(c *trial) {
	call, has := subagentCalls[c.spec.Program]
	if !has || c.spec.Program == "qwen" && c.can(schema.AbilityScreen) {
		return
	}
	c.start(nil)
	// The sub-agent outlasts the agent's last model call, and then ends during it.
	for round, holdsAgent := range []bool{false, true} {
		helper, agent := fmt.Sprint("helper", round), fmt.Sprint("agent", round)
		task := model.Hold(helper) + model.Say("found-") + model.Say(helper)
		c.Say(model.Tool(call.tool, fmt.Sprintf(call.input, task)) + model.Hold(agent) + model.Say("started"))
		c.model.Await(c, helper)
		c.model.Await(c, agent)
		if holdsAgent {
			c.model.Release(helper)
			c.awaitSubagentAnswer(helper)
			c.model.Release(agent)
		} else {
			c.model.Release(agent)
			if c.spec.Program != "copilot" {
				c.AwaitStatus(schema.StatusIdle, schema.ReasonChildren)
			}
			c.model.Release(helper)
		}
		rest := c.AwaitStatus(schema.StatusIdle, "")
		c.holds(c.model.Last(c).Conversation, "found-"+helper)
		var last schema.Event
		for _, event := range c.History() {
			if event.Type == schema.EventResponseCreated || event.Type.IsEnding() {
				last = event
			}
		}
		// The last ending and the rest are one step, with no promise of a further turn between them.
		c.equal(fmt.Sprint(last.Type, last.Seq+1), fmt.Sprint(completed, rest.Seq))
	}
}

// awaitSubagentAnswer waits for the sub-agent's message, of the CLI that reports it in the log.
func (c *trial) awaitSubagentAnswer(helper string) {
	for c.spec.Program == "claude" && c.AwaitItem(schema.ItemMessage).Text != "found-"+helper { //nolint:revive // it only waits
	}
}

// killedCommandIsNamed also checks that none of the CLI's own processes is taken for a command.
func killedCommandIsNamed(c *trial) {
	killed := make(chan string, 100)
	c.configure(nil)
	c.fleet.StartWorker(worker.Options{KillingCommand: func(_, command string) { killed <- command }})
	sleeper := testenv.NewSleeper()
	c.shell(fmt.Sprintf("setsid -f %s >/dev/null 2>&1 </dev/null; sleep 0.2", sleeper))
	sleeper.Await(c, 1)
	c.Do(&schema.Stop{}, applied)
	var commands []string
	for len(killed) > 0 {
		commands = append(commands, <-killed)
	}
	c.equal(strings.Join(commands, "\n"), string(sleeper))
}
