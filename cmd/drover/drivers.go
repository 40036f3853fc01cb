package main

import (
	"maps"

	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/harness/acp"
	"github.com/drover/drover/worker/harness/api"
	"github.com/drover/drover/worker/harness/claude"
	"github.com/drover/drover/worker/harness/codex"
	"github.com/drover/drover/worker/harness/pi"
	"github.com/drover/drover/worker/harness/shell"
)

// drivers are the harnesses that a configuration can name.
var drivers = withACP(map[string]harness.Driver{
	"api":    api.Driver{},
	"claude": claude.Driver{},
	"codex":  codex.Driver{},
	"pi":     pi.Driver{},
	"shell":  shell.Driver{},
})

// terminalDrivers take their place in mode: terminal.
var terminalDrivers = map[string]harness.Driver{}

func withACP(own map[string]harness.Driver) map[string]harness.Driver {
	all := acp.Drivers()
	maps.Copy(all, own)
	return all
}
