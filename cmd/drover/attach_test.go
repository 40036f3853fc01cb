package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/testenv/programs"
)

func TestVimAndTopDrawThroughAttachAsTheyDoDirectly(t *testing.T) {
	u := newUser(t)
	programs.Need(t, "vim")
	programs.Need(t, "top")
	var text strings.Builder
	for i := range 200 {
		fmt.Fprintf(&text, "line %d\thas é and 世界 %s\n", i, strings.Repeat("long ", i%20))
	}
	u.write("text", text.String())
	dev := u.startDev("--workers", "1", "--workspace-root", u.dir)
	u.run(0, "send", "s", "--agent", "shell", "--workspace-path", u.dir, "true")
	attached, direct := u.openPane(80, 24).run("attach s shell").shows("Ctrl-] detaches"), u.openPane(80, 24)
	for _, p := range []pane{attached, direct} {
		p.enter(`echo behind-$((6*7)); TERM=xterm-256color vim -u NONE -i NONE -n -N --cmd 'set number ruler hlsearch mouse=a background=dark laststatus=2 statusline=%{&columns}x%{&lines}' text`).shows("line 9")
	}
	both := func(act func(pane) pane) {
		t.Helper()
		act(attached)
		act(direct)
		alike(t, attached.picture, direct.picture)
	}
	both(func(p pane) pane {
		return p.enter("/line 77").press("C-e", "C-e", "Down", "Onew text", "Escape", "0").shows("new text")
	})
	both(func(p pane) pane {
		return p.resize(100, 30).shows("100x30")
	})
	both(func(p pane) pane {
		return p.resize(50, 15).shows("50x15")
	})

	late := u.openPane(50, 15).run("attach s terminal_shell_main --read-only")
	alike(t, late.picture, direct.picture)
	attached.enter(":q!").shows("behind-42")
	late.shows("behind-42")

	// top erases after a full line. That takes the last character in xterm and in the worker, and not in tmux.
	agrees := func(cols int) {
		t.Helper()
		crop := func(text string) (cropped string) {
			for line := range strings.Lines(text) {
				cropped += strings.TrimRight(line[:min(len(line), cols-1)], " \n") + "\n"
			}
			return cropped
		}
		alike(t, func() string { return crop(attached.text()) }, func() string { return crop(u.run(0, "screen", "s", "shell").stdout.String()) })
	}
	attached.enter("top -d 600").shows("top - ", "Tasks:", "PID USER", "agent")
	agrees(50)
	attached.resize(90, 20).shows("top - ", "Tasks:", "PID USER", "TIME+ COMMAND", " top")
	agrees(90)
	attached.press("C-]").ends(0).shows("detached from s")
	late.press("C-c").ends(0)
	u.endDev(dev)
}

func TestViewersShareATerminalAndGetTheirOwnBack(t *testing.T) {
	u := newUser(t)
	dev := u.startDev("--workers", "1")
	u.run(2, "attach", "s").says("give --agent")
	first := u.openPane(100, 24).run("attach s shell:work --agent shell").shows("attached to s")
	first.enter("mark=$((6*7)); stty size").shows("24 100")
	u.run(0, "show", "s").prints("terminal", "shell:work ", "/sessions/s?terminal=terminal_shell_work")
	u.run(2, "attach", "s", "shell").says("needs a terminal")
	u.run(2, "attach", "s", "--detach-key", "ctrl-m").says("--detach-key")
	u.run(2, "screen", "s", "shell").says("unknown_terminal")

	second := u.openPane(60, 10).run("attach s shell --read-only").ends(2).shows("unknown_terminal")
	second.run("attach s shell:work --read-only").shows("read-only", "24 100").enter("mark=spoiled")
	first.enter("seq 30; printf '%070d\\n' 1; echo $mark $(stty size)").shows("42 24 100")
	second.shows("\n30\n" + strings.Repeat("0", 60) + "\n42 24 100").press("C-]").ends(0)

	// Whoever attached or typed last has the size.
	second.run("attach s shell:work --detach-key ctrl-q").shows("Ctrl-Q detaches").enter("echo second $(stty size)").shows("second 10 60")
	first.shows("second 10 60").enter("echo first $(stty size)").shows("first 24 100")
	second.shows("first 24 100").press("echo last-$mark", "Enter", "C-q").ends(0)
	first.shows("last-42")
	if history := first.tmux("capture-pane", "-p", "-S", "-"); !strings.Contains(history, "earlier output") {
		t.Errorf("the scrollback is\n%s", history)
	}

	const mess = `printf '\e[?1049h\e[?1000h\e[?1h\e=\e[?25l\e[?7l\e[3;5r\e[3Hmess-%s' $mark; read; exit 3`
	first.enter(mess).shows("mess-42")
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		second.run("attach s shell:work").shows("mess-42").signal(signal).ends(130)
	}
	first.enter("").ends(1).shows("terminal_shell_work exited with status 3")
	u.run(0, "watch", "s", "--no-follow").prints("session.resource.created", "terminal_shell_work", "session.resource.deleted", "exited with status 3")

	u.run(0, "stop", "s")
	first.run("attach s shell").shows("attached to s").enter("exit").ends(0)
	first.run("attach s shell --patience 2s").shows("attached to s")
	dev.signal(syscall.SIGKILL)
	first.ends(3).shows("has not answered")
}

func TestAttachShowsTheEndOfAProgramThatExitsInAFlood(t *testing.T) {
	u := newUser(t)
	dev := u.startDev("--workers", "1")
	u.openPane(100, 24).run("attach s shell --agent shell").shows("attached to s").enter("exec seq 1000000 $((2*999999))").ends(0).shows("1999998")
	u.endDev(dev)
}

func TestAttachSaysWhenItsWorkerIsLost(t *testing.T) {
	u := newUser(t).with("DROVER_NATS=" + testenv.StartServer(t).URL)
	worker := u.startWorker()
	p := u.openPane(100, 24).run("attach s shell --agent shell").shows("attached to s").enter("echo $((6*7))").shows("42")
	worker.signal(syscall.SIGKILL).exits(-1)
	p.shows("the worker does not answer", "42").enter("touch typed-too-late")
	u.startWorker()
	p.ends(1).shows("42", "terminal_shell_main was lost with its worker")
	u.run(0, "files", "s").neverShows("typed-too-late")
}

func TestTheAgentsScreenOutlastsParkingAStopAndItsWorker(t *testing.T) {
	u := newUser(t).with("DROVER_NATS=" + testenv.StartServer(t).URL)
	u = u.with("DROVER_CONFIG=" + u.write("drover.yaml", `agents: {parrot: {harness: tui,
  command: [bash, -c, 'echo "launch $(echo >> ~/launches; wc -l < ~/launches)"; while read -e -r -p "ask> " line; do sleep 0.2; echo "heard $line"; done'],
  screen: {ready: '^ask> ?(.*)\z', at_cursor: true, resume: [again], state_files: [launches],
    waits: {paste: 10ms, settle: 50ms, begin: 100ms, person: 50ms}}}}`))
	worker, watch := u.startWorker("--park-after", "4s"), u.start("watch", "s")
	u.run(0, "send", "s", "--agent", "parrot", "--wait", "first")
	watch.prints("session.released")

	watcher := u.openPane(100, 24).run("attach s --read-only").shows("the agent is not running; waiting")
	p := u.openPane(100, 24).run("attach s").shows("launch 2", "ask>")
	p.press("-l", "by hand").shows("ask> by hand").enter("").shows("heard by hand")
	watch.prints("typed on the agent's screen: by hand", "response.completed")
	u.run(0, "send", "s", "--wait", "queued")
	watcher.shows("launch 2", "heard by hand", "heard queued")

	worker.signal(syscall.SIGKILL).exits(-1)
	u.startWorker()
	p.shows("launch 3", "ask>")
	watcher.shows("launch 3", "ask>")

	u.run(0, "stop", "s")
	p.shows("Enter resumes it")
	u.run(0, "show", "s").prints("idle (stopped)").neverShows("terminal")
	p.enter("").shows("launch 4", "ask>")
	watcher.shows("launch 4")
	p.press("C-d").ends(0).shows("terminal_agent_main exited with status 0")
	watcher.ends(0)
}

func TestAnAgentWithNoScreenIsAChat(t *testing.T) {
	u, server := newUser(t), model.Start(t)
	dev := u.with("OPENAI_BASE_URL="+server.URL+"/v1", "OPENAI_API_KEY="+model.Key, "OPENAI_MODEL=scripted").startDev("--workers", "1")
	u.run(0, "send", "s", "--agent", "api", "--wait", "[[say an earlier answer]]")
	p := u.openPane(120, 40).run("attach s").shows("each line is a message", "> [[say", "\nan earlier answer\n>")
	watcher := u.start("attach", "s", "--read-only").prints("an earlier answer")
	p.enter("[[say one]][[sh echo made > file]][[say two]]").shows("\none\n", "Allow?").enter("y").shows("\ntwo\n>")
	u.run(0, "file", "s", "file").printed("made\n")
	u.run(0, "send", "s", "[[say from the queue]]")
	p.shows("> [[say from the queue]]\nfrom the queue\n>")
	p.enter("[[say endless]][[hold never]]").shows("\nendless").press("C-c").shows("the turn was cancelled\n>")
	p.press("C-d").ends(0)
	watcher.prints("two", "from the queue").signal(syscall.SIGINT).exits(130)

	piped := u.command("attach", "script", "--agent", "shell")
	piped.Stdin = strings.NewReader("word=kept\nfalse\n\necho $word")
	piped.start().exits(1).printed("kept\n").says("status 1")
	u.endDev(dev)
}

func TestFilesAreListedAndPrintedWhole(t *testing.T) {
	u := newUser(t)
	dev := u.startDev("--workers", "1")
	u.run(0, "send", "s", "--agent", "shell", "--wait", `mkdir many; touch many/{1000..2100}; printf '\xff%0600000d' 0 > big; : > $'a\e[2J'`)
	u.run(0, "files", "s").prints(`a\x1b[2J`, "585.9KiB", "big", "folder", "many")
	u.run(0, "files", "s", "many").prints("1000", "2100")
	u.run(0, "file", "s", "big").printed("\xff" + strings.Repeat("0", 600000))
	u.run(0, "file", "s", "/workspace/many/1000").printed("")
	u.run(2, "file", "s", "missing").says("unknown_file")
	u.endDev(dev)
}
