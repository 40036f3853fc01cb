package conformance

import (
	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/testenv/puppet"
)

var panicScenarios = []scenario{{name: "a panic", run: survivesAPanic}}

func survivesAPanic(c *trial) {
	c.fleet.Drivers["tested"] = puppet.WithBug(c.agent.Driver, puppet.InOutput)
	c.start(nil)
	failure := c.Ending(c.Say(model.Say("first")), schema.EventResponseFailed).Error
	c.holds(failure.Message, "internal error")
	c.holds(c.Turn(model.Say("second")), "second")
}
