package main

import (
	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/harness/api"
	"github.com/drover/drover/worker/harness/claude"
	"github.com/drover/drover/worker/harness/shell"
)

// drivers are the harnesses that a configuration can name.
var drivers = map[string]harness.Driver{
	"api":    api.Driver{},
	"claude": claude.Driver{},
	"shell":  shell.Driver{},
}
