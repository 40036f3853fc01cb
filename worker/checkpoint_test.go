package worker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/programs"
	"github.com/drover/drover/worker"
)

const newRepository = `git init -q . && git config user.name n && git config user.email n@example.com &&
git config gc.auto 0 && git config maintenance.auto false && git config core.fsync none
`

func TestARepositoryThatIsRepackedDuringACheckpointKeepsItsCommits(t *testing.T) {
	f := newFleet(t)
	first := f.StartWorker(worker.Options{})
	s := f.Session("s", "shell")
	// The large file is stored before the repository, which is repacked meanwhile.
	s.Turn(newRepository + `for n in 1 2 3; do echo $n > file; git add file; git commit -qm "kept $n"; done
head -c 8M /dev/urandom > .data
while git commit -q --allow-empty -m more && git repack -adq && git pack-refs --all; do :; done >/dev/null 2>&1 &`)
	first.Kill()

	f.StartWorker(worker.Options{})
	equal(t, s.Turn("git fsck --no-dangling --no-progress && git log --format=%s | grep kept"), "kept 3\nkept 2\nkept 1\n")
}

// liveDatabase starts a process that moves money between accounts, and ends once it has begun.
func liveDatabase(t *testing.T, journal string) string {
	programs.Need(t, "python3")
	return `cat > bank.py <<'END'
import os, random, sqlite3
db = sqlite3.connect("bank.db")
db.executescript("""pragma journal_mode=` + journal + `; pragma synchronous=off; pragma wal_autocheckpoint=50;
create table accounts(id integer primary key, money, note); create index by_note on accounts(note)""")
db.executemany("insert into accounts values(?, 0, randomblob(500))", ([n] for n in range(4000)))
db.commit()
print(flush=True)
while True:
    for change in 1, -1:
        db.execute("update accounts set money = money + ?, note = randomblob(500) where id = ?", (change, random.randrange(4000)))
    db.commit()
END
read < <(python3 bank.py 2>/dev/null)`
}

const checkDatabase = `python3 -c 'import sqlite3; db = sqlite3.connect("bank.db")
print(*db.execute("pragma integrity_check").fetchone(), *db.execute("select count(*), sum(money) from accounts").fetchone())'`

func TestALiveDatabaseComesBackWhole(t *testing.T) {
	for journal, sandbox := range map[string]string{"delete": "{}", "wal": "{sandbox: {type: none}}"} {
		t.Run(journal, func(t *testing.T) {
			f := newFleet(t)
			f.Config = "agents: {shell: " + sandbox + "}"
			first := f.StartWorker(worker.Options{})
			s, fork := f.Session("s", "shell"), f.Session("fork", "")
			s.Turn(liveDatabase(t, journal))
			fork.Do(&schema.Create{Settings: schema.Settings{ForkOf: "s"}}, schema.OutcomeApplied)
			equal(t, s.Turn("grep -c 'State:.*stopped' /proc/$!/status; true"), "0\n")
			first.Kill()

			f.StartWorker(worker.Options{})
			equal(t, s.Turn(checkDatabase), "ok 4000 0\n")
			equal(t, fork.Turn(checkDatabase), "ok 4000 0\n")
		})
	}
}

func TestAForkOfAUsersFolderHasItsLiveDatabaseWhole(t *testing.T) {
	f := newFleet(t)
	root := t.TempDir()
	f.Config = fmt.Sprintf("agents: {shell: {workspace: {roots: [%q]}}}", root)
	f.StartWorker(worker.Options{})
	s, fork := f.Session("s", "shell"), f.Session("fork", "")
	s.Send(&schema.Create{Settings: schema.Settings{Workspace: schema.Workspace{Path: root}}})
	s.Turn(liveDatabase(t, "delete"))
	fork.Do(&schema.Create{Settings: schema.Settings{ForkOf: "s"}}, schema.OutcomeApplied)
	s.Do(&schema.Stop{}, schema.OutcomeApplied)
	equal(t, fork.Turn(checkDatabase), "ok 4000 0\n")
}

func TestAChildGetsALiveDatabaseWholeAndNoLock(t *testing.T) {
	f := newLeadFleet(t)
	f.StartWorker(worker.Options{})
	f.Session("s", "puppet").Say("go")
	l := nextLead(t, f)
	l.shell(newRepository + "touch .git/index.lock\n" + liveDatabase(t, "delete"))
	child := l.delegate("shell", checkDatabase+" && git add bank.py")
	equal(t, f.Session(child, "").Await(completed).Text, "ok 4000 0\n")
	contains(t, l.shell("ls .git"), "index.lock")
	l.end()
	l.next() // the wake for the result
	l.inbox()
	l.end()
}

func TestWritesThroughAMemoryMapSurviveAMove(t *testing.T) {
	programs.Need(t, "python3")
	f := newFleet(t)
	first := f.StartWorker(worker.Options{})
	s := f.Session("s", "shell")
	write := func(word string) string { return "echo " + word + " >&${COPROC[1]}; read -u ${COPROC[0]}" }
	s.Turn(`printf .... > mapped; coproc python3 -uc 'import mmap, os, sys
memory = mmap.mmap(os.open("mapped", os.O_RDWR), 0)
for line in sys.stdin: memory[:4] = line[:4].encode(); print()'
` + write("plum"))
	s.Turn(write("pear") + "; kill $!; wait")
	first.Kill()

	f.StartWorker(worker.Options{})
	equal(t, s.Turn("cat mapped"), "pear")
}

func TestAOneFileTurnInALargeQuietWorkspacePausesNothing(t *testing.T) {
	f := oneWorker(t)
	s := f.Session("s", "shell")
	// As an idle CLI does, the process lives on with its record open. A pause would end in SIGCONT.
	s.Turn(`for n in {1..20}; do mkdir $n; (cd $n; touch {1..1000}); done; mkfifo /tmp/never
read < <(exec 3>>record 4<>/tmp/never; trap 'echo paused >> /tmp/pauses; exit' CONT; echo; while :; do read -u 4 -t 0.05; done)`)
	for n := range 3 {
		s.Turn(fmt.Sprint("echo edit >> 1/", n+1))
	}
	s.Turn("echo edit >> record")
	equal(t, s.Turn("sleep 0.2; cat /tmp/pauses 2>/dev/null; kill $! && echo alive"), "alive\n")
}

func TestTheLocksOfAGitThatDiedAreCleared(t *testing.T) {
	for _, name := range []string{"restored", "kept", "forked"} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			first := f.StartWorker(worker.Options{Lease: time.Hour})
			s, hook := f.Session("s", "shell"), testenv.NewSleeper()
			s.Turn(newRepository + `echo 1 > yarn.lock; git add .; git commit -qm first; echo 2 > yarn.lock
printf '#!/bin/sh\necho > /tmp/hooked; exec ` + string(hook) + `' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
mkfifo /tmp/hooked; git commit -qam cut & read < /tmp/hooked; test -f .git/index.lock`)
			switch name {
			case "restored":
				first.Kill()
				f.StartWorker(worker.Options{})
			case "kept":
				first.Kill()
				f.StartWorker(worker.Options{DataDir: first.Options.DataDir})
			case "forked":
				s = f.Session("fork", "")
				s.Do(&schema.Create{Settings: schema.Settings{ForkOf: "s"}}, schema.OutcomeApplied)
			}
			equal(t, s.Turn("git commit -qnam second && git show HEAD:yarn.lock"), "2\n")
		})
	}
}

func TestALockInAUsersFolderIsLeftAlone(t *testing.T) {
	f := newFleet(t)
	root := t.TempDir()
	f.Config = fmt.Sprintf("agents: {shell: {workspace: {roots: [%q]}}}", root)
	f.StartWorker(worker.Options{})
	for _, dir := range []string{"objects", "refs"} {
		check(t, os.MkdirAll(filepath.Join(root, ".git", dir), 0o755))
	}
	for _, file := range []string{"HEAD", "index.lock"} {
		check(t, os.WriteFile(filepath.Join(root, ".git", file), nil, 0o644))
	}
	s := f.Session("s", "shell")
	s.Send(&schema.Create{Settings: schema.Settings{Workspace: schema.Workspace{Path: root}}})
	equal(t, s.Turn("ls .git/index.lock"), ".git/index.lock\n")
}
