package main

import (
	"path/filepath"
	"testing"

	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/testenv/programs"
)

func TestThePlanAndMergeExampleMergesThreeBuildersThatWorkAtOnce(t *testing.T) {
	u, server := newUser(t).withClaude()
	u = u.with("PATH=" + u.linkPrograms(testenv.Binary(t), programs.Claude(t)) + ":/usr/bin:/bin")
	u.write("plan", "arithmetic\n")
	script, err := filepath.Abs("../../docs/examples/plan-and-merge/run.sh")
	check(t, err)

	parts, job := []string{"tokenizer", "parser", "printer"}, ""
	for _, part := range parts {
		job += model.Delegate("builder", model.Hold(part)+model.Shell("sed s/^/"+part+":/ plan > "+part))
	}
	p := u.program(script, job+model.Say("Planned.")+model.WhenWoken(model.ApplyPatches()+model.Say("Merged."))).start()
	for _, part := range parts {
		server.Await(t, part)
	}
	for _, part := range parts {
		server.Release(part)
	}
	p.says("Planned.", "git apply").exits(0).printed("Merged.\n")
	for _, part := range parts {
		if got := u.read(part); got != part+":arithmetic\n" {
			t.Errorf("%s has %q after %s", part, got, p)
		}
	}
}
