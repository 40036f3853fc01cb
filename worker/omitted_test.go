package worker_test

import (
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker"
)

func TestAParentIsToldWhatItsChildsPatchOmits(t *testing.T) {
	f := newLeadFleet(t)
	f.StartWorker(worker.Options{})
	s := f.Session("s", "puppet")
	s.Say("go")
	l := nextLead(t, f)
	l.shell("git init -q; echo one > file; git add file; git -c user.name=n -c user.email=e commit -qm First")
	l.delegate("shell", "git worktree add -q fix; echo two > fix/file; truncate -s 26M large")
	omitted := s.Await(schema.EventChildCompleted).Omitted
	equal(t, len(omitted), 1)
	equal(t, omitted[0].Path, "large")
	read := l.inbox()
	contains(t, read, "no patch brings you", `"path":"large"`, "over 25 MiB")
	equal(t, l.shell(applyPatch.FindString(read)+"; ls; cat file"), "file\ntwo\n")
	l.end()
}
