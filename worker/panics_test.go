package worker_test

import (
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv/puppet"
	"github.com/drover/drover/worker"
	"github.com/drover/drover/worker/harness/shell"
)

func TestAPanicInADriverFailsOneTurn(t *testing.T) {
	for place, code := range map[puppet.Place]schema.Code{
		puppet.InStart: schema.CodeLaunchFailed, puppet.InDo: schema.CodeAgentExited, puppet.InOutput: schema.CodeAgentExited,
	} {
		t.Run(string(place), func(t *testing.T) {
			f := newFleet(t)
			f.Drivers["shell"] = puppet.WithBug(shell.Driver{}, place)
			f.StartWorker(worker.Options{})
			s := f.Session("s", "shell")
			first, second := s.Say("echo first"), s.Say("echo second")
			contains(t, s.Fails(first, code).Error.Message, "internal error")
			equal(t, s.Ending(second, completed).Text, "second\n")
			contains(t, f.Log(), "panic: a bug in "+string(place))
		})
	}
}

func TestAPanicInADriversCloseDoesNotHoldUpAStop(t *testing.T) {
	f := newFleet(t)
	f.Drivers["shell"] = puppet.WithBug(shell.Driver{}, puppet.InClose)
	f.StartWorker(worker.Options{})
	s := f.Session("s", "shell")
	s.Turn("true")
	s.Do(&schema.Stop{}, schema.OutcomeApplied)
	equal(t, s.Turn("echo again"), "again\n")
	contains(t, f.Log(), "panic: a bug in close")
}
