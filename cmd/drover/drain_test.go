package main

import (
	"testing"

	"github.com/drover/drover/testenv"
)

func TestADrainThatLeavesWorkUnsavedFails(t *testing.T) {
	u := newUser(t).with("DROVER_NATS=" + testenv.StartBroker(t).URL)
	flags := []string{"--name", "only", "--max-files", "1MiB", "--data", t.TempDir()}
	worker := u.startWorker(flags...)
	u.run(0, "send", "fine", "--agent", "shell", "--wait", "echo saved > file")
	u.run(1, "send", "over", "--agent", "shell", "--wait", "echo kept > file; truncate -s 2M dump").says(`"dump" (2MiB)`)

	u.run(1, "drain", "only", "--wait").says("could not save", "disk: over;")
	worker.exits(1)

	worker = u.startWorker(flags...)
	u.run(0, "send", "over", "--wait", "rm dump; cat file").printed("kept\n")
	u.run(0, "drain", "only", "--wait")
	worker.exits(0)
}
