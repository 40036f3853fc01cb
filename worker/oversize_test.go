package worker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/worker"
)

func TestATurnThatBeginsOverTheCapCanCleanUp(t *testing.T) {
	f := newFleet(t)
	f.Config = "agents: {shell: {timeouts: {checkpoint: 20ms}}}"
	f.StartWorker(worker.Options{MaxFiles: 1 << 20})
	s := f.Session("s", "shell")
	failure := s.Fails(s.Say("mkdir data; echo kept > small; truncate -s 3M data/dump"), schema.CodeCheckpointFailed).Error
	contains(t, failure.Message, `the largest are "data/dump" (3MiB)`, "the limit is 1MiB")

	// Three checkpoints fail during the clean-up.
	failures := func() int { return strings.Count(f.Log(), "cannot save a checkpoint") }
	before := failures()
	sent := s.Say("until [ -e /tmp/go ]; do sleep 0.02; done; rm -r data; cat small")
	s.Await(schema.EventResponseCreated)
	testenv.Eventually(t, func() error {
		if count := failures() - before; count < 3 {
			return fmt.Errorf("%d checkpoints have failed", count)
		}
		return nil
	})
	s.Open(schema.TerminalShell, "").Keys("touch /tmp/go; exit\r")
	equal(t, s.Ending(sent, completed).Text, "kept\n")

	// A turn that makes it much worse is still cut.
	s.Fails(s.Say("truncate -s 3M dump"), schema.CodeCheckpointFailed)
	s.Fails(s.Say("truncate -s 5M dump; sleep 600"), schema.CodeCheckpointFailed)
	s.Do(&schema.Delete{}, schema.OutcomeApplied)
}

func TestAPatternThatCheckpointsCannotUseIsRejected(t *testing.T) {
	f := oneWorker(t)
	result := publishRaw(t, f, "s.create", `{"agent":"shell","workspace":{"exclude":["build","*.[a-Z]"]}}`)
	equal(t, result.Error.Code, schema.CodeInvalid)
	contains(t, result.Error.Message, "workspace.exclude", "*.[a-Z]")
}
