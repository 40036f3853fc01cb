package conformance

import (
	"fmt"
	"net/http"
	"os"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/model"
)

// refusalScenarios are about requests that the provider refuses for what they hold.
var refusalScenarios = []scenario{
	{name: "a message that is too long is taken back", run: refusedMessage},
	{name: "a filtered tool result is taken back", run: refusedToolResult},
	{name: "a refused image is taken back", run: refusedImage},
	{name: "a conversation that outgrows the window goes on", run: outgrownWindow},
	{name: "a passing failure takes nothing back", run: passingFailure},
}

// smallWindow is in tokens. It is less than any agent assumes.
const smallWindow = 75_000

func refusedMessage(c *trial) {
	c.model.SetWindow(smallWindow)
	first := c.start(nil)
	c.numberedTurn(1)
	tooLong := "refused-text " + model.BigText(420_000)
	c.Fails(c.Say(tooLong), schema.CodeContextExceeded)
	c.equal(fmt.Sprint(c.rebuilds(), " rebuilds"), "1 rebuilds")
	c.remembers(1)
	c.omits(c.model.Last(c).Conversation, "refused-text")

	// The same holds when the session moves before its next turn.
	c.numberedTurn(2)
	c.Fails(c.Say(tooLong), schema.CodeContextExceeded)
	first.Kill()
	c.check(os.RemoveAll(first.Options.DataDir))
	c.start(nil)
	c.remembers(1, 2)
	c.Do(&schema.Stop{}, applied)
	c.remembers(1, 2)
	c.omits(c.model.Last(c).Conversation, "refused-text")
	c.equal(fmt.Sprint(c.rebuilds(), " rebuilds"), "2 rebuilds")
}

// refusedToolResult keeps the task of the refused turn, which the provider had accepted.
func refusedToolResult(c *trial) {
	c.model.Filter("42-poison")
	c.start(nil)
	c.numberedTurn(1)
	c.Fails(c.Say("the task "+model.Shell("printf '4%s' 2-poison")), schema.CodeProviderError)
	c.Result(c.Send(&schema.Stop{}))
	c.remembers(1)
	c.holds(c.model.Last(c).Conversation, "the task", "provider refused")

	c.Session = c.fleet.Session("fork", "")
	c.Do(&schema.Create{Settings: schema.Settings{ForkOf: "s"}}, applied)
	c.remembers(1)
}

func refusedImage(c *trial) {
	c.model.RefuseImages()
	c.start(nil)
	c.numberedTurn(1)
	// An agent may get past the refusal by itself, or not show its model the image at all.
	_, err := c.fleet.Client.Ending(testenv.Context(c), c.Send(c.pictureMessage(model.Say("seen"))))
	c.check(err)
	c.remembers(1)
}

// outgrownWindow never fails two turns in a row.
func outgrownWindow(c *trial) {
	c.model.SetWindow(smallWindow)
	c.start(nil)
	c.numberedTurn(1)
	for range 8 {
		ending, err := c.fleet.Client.Ending(testenv.Context(c), c.Say(model.Big(60_000)))
		c.check(err)
		if ending.Type == completed {
			continue
		}
		c.equal(string(ending.Error.Code), string(schema.CodeContextExceeded))
		c.remembers(1)
	}
	if c.rebuilds()+len(c.model.Requests(model.PurposeCompaction)) == 0 {
		c.Fatal("the conversation never reached the window")
	}
}

func passingFailure(c *trial) {
	c.start(nil)
	c.numberedTurn(1)
	c.Fails(c.Say(model.Fail(http.StatusUnauthorized)), schema.CodeProviderAuth)
	c.Fails(c.Say(model.Fail(http.StatusTooManyRequests)), schema.CodeRateLimited)
	c.Do(&schema.Stop{}, applied)
	c.remembers(1)
	c.equal(fmt.Sprint(c.rebuilds(), " rebuilds"), "0 rebuilds")
}
