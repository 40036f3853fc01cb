package conformance

import (
	"fmt"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/model"
)

// screenScenarios are for an agent with a screen of its own.
var screenScenarios = []scenario{
	{name: "typed turn", run: typedTurn, main: true},
	{name: "draft", run: draftStaysOut},
	{name: "typed clear", run: typedClear},
	{name: "typed quit", run: typedQuit},
	{name: "a hundred messages", run: hundredMessages, long: true},
}

// enter types a line as a person who pastes it does. Its last word must show on the
// screen before it is submitted.
func (c *trial) enter(screen *testenv.Terminal, line string) {
	c.Helper()
	screen.Keys("\x1b[200~" + line + "\x1b[201~")
	screen.AwaitText(line[strings.LastIndex(line, " ")+1:])
	screen.Keys("\r")
}

// typedTurn has the queue and a person drive one conversation.
func typedTurn(c *trial) {
	c.start(nil)
	screen := c.Open(schema.TerminalAgent, "")
	c.equal(fmt.Sprint(len(c.model.Requests())), "0")
	c.Turn("from the queue " + model.Say("first-answer"))
	screen.AwaitText("from the queue")
	c.Await(schema.EventResponseCompleted)

	line := model.Say("second-answer") + " by-hand"
	c.enter(screen, line)
	accepted := c.Await(schema.EventMessageAccepted)
	c.equal(accepted.Actor+" "+accepted.Content.Text(), schema.ActorTerminal+" "+line)
	ending := c.Await(completed)
	c.equal(ending.Turn, accepted.Turn)
	c.holds(ending.Text, "second-answer")

	c.Turn("and again")
	c.holds(c.model.Last(c).Conversation, "from the queue", "by-hand", "and again")
	c.equal(fmt.Sprint(strings.Count(testenv.Outline(c.History()), string(schema.EventResponseCreated))), "3")
}

func draftStaysOut(c *trial) {
	c.start(nil)
	screen := c.Open(schema.TerminalAgent, "")
	c.Turn("the word is plum")
	c.Turn(model.Big(100_000)) // some agents have nothing to compact in less
	screen.Keys("\x1b[200~half-a-thought\x1b[201~")
	screen.AwaitText("half-a-thought")
	if c.can(schema.AbilityCompact) {
		c.Do(&schema.Compact{}, applied)
		screen.Keys("\x1b[200~half-a-mind\x1b[201~")
		screen.AwaitText("half-a-mind")
	}
	c.Turn("from the queue")
	for _, request := range c.model.Requests() {
		c.omits(request.Conversation, "half-a-")
	}
}

// typedClear starts a new conversation, which is the one that moves on.
func typedClear(c *trial) {
	first := c.start(nil)
	screen := c.Open(schema.TerminalAgent, "")
	c.Turn("the word is plum")
	before := c.saved().Conversation
	c.enter(screen, c.agent.TypedClear)
	testenv.Eventually(c, func() error {
		if c.saved().Conversation == before {
			return fmt.Errorf("the conversation is still %s:\n%s", before, screen.Text())
		}
		return nil
	})
	sent := c.Say("the word is pear " + model.Say("noted"))
	c.Ending(sent, completed)
	c.omits(c.model.Last(c).Conversation, "plum")
	c.equal(fmt.Sprint(len(c.items(sent.ID, schema.ItemMessage))), "1")

	first.Kill()
	c.start(nil)
	c.Turn("which word?")
	c.holds(c.model.Last(c).Conversation, "pear")
	c.omits(c.model.Last(c).Conversation, "plum")
}

func typedQuit(c *trial) {
	c.start(nil)
	screen := c.Open(schema.TerminalAgent, "")
	c.Turn("the word is plum")
	c.enter(screen, c.agent.TypedQuit)
	exit := c.Await(schema.EventResourceDeleted).Resource.Exit
	c.equal(fmt.Sprint(exit.Reason, *exit.Code), "exited0")
	c.Turn("which word?")
	c.holds(c.model.Last(c).Conversation, "plum")
	c.omits(testenv.Outline(c.History()), "failed")
}

func hundredMessages(c *trial) {
	c.start(nil)
	var turns []func()
	for i := range 100 {
		sent := c.Say(fmt.Sprintf("hello-%d-", i))
		turns = append(turns, func() {
			answer := c.Ending(sent, completed).Text
			c.holds(answer, fmt.Sprintf("hello-%d-", i))
			c.equal(fmt.Sprint(strings.Count(answer, "hello-")), "1")
		})
	}
	for _, check := range turns {
		check()
	}
	c.equal(fmt.Sprint(strings.Count(testenv.Outline(c.History()), string(schema.EventResponseCreated))), "100")
}
