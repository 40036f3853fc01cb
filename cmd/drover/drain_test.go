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

func TestSendTellsOfALossThatComesBeforeItsResult(t *testing.T) {
	u := newUser(t).with("DROVER_NATS=" + testenv.StartBroker(t).URL)
	worker := u.startWorker("--name", "first", "--lease", "2s", "--max-files", "1MiB", "--data", t.TempDir())
	u.run(1, "send", "over", "--agent", "shell", "--wait", "truncate -s 2M dump")
	u.run(1, "drain", "first", "--wait")
	worker.exits(1)

	// With no worker running, only the message can lead to the claim that finds the files gone.
	sender := u.start("send", "over", "--wait", "ls").says("no worker")
	u.startWorker("--name", "second", "--lease", "2s", "--data", t.TempDir())
	sender.exits(0).printed("").says("lost files: ")
}

func TestAForkIsRefusedWhileItsSourceHasFilesThatCannotBeSaved(t *testing.T) {
	u := newUser(t).with("DROVER_NATS=" + testenv.StartBroker(t).URL)
	u.startWorker("--max-files", "1MiB", "--data", t.TempDir())
	u.run(1, "send", "over", "--agent", "shell", "--wait", "echo kept > file; truncate -s 2M dump")
	u.run(2, "fork", "over", "copy").says(`would lack the newest files of session "over"`, `"dump" (2MiB)`)

	u.run(0, "send", "over", "--wait", "rm dump")
	u.run(0, "fork", "over", "copy")
	u.run(0, "send", "copy", "--wait", "cat file").printed("kept\n")
}
