package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/testenv/programs"
)

func typeOn(t *testing.T, keyboard io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(keyboard, text)
	check(t, err)
}

func TestRunDrivesClaudeInAGitCheckout(t *testing.T) {
	u, server := newUser(t).withClaude()
	git := func(args ...string) *process { return u.program(programs.Need(t, "git"), args...).start().exits(0) }
	notes := u.write("notes.txt", "old\n")
	git("init", "--quiet")
	git("add", ".")
	git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "First")

	edit := u.command("run", "--agent", "claude", "--session", "s", "-")
	edit.Stdin = strings.NewReader("The word is heron." + model.Say("Looking.") + model.Tool("Read", `{"file_path":"`+notes+`"}`) +
		model.Write(notes, "new\n") + model.Ask("Which colour?", "Red", "Blue") + model.Say("Edited."))
	keyboard := edit.startOnTerminal(true)
	typeOn(t, keyboard, "typed too early\n")
	edit.says("Looking.", "→ Read "+notes, "content: new", "Allow?")
	if got := u.read("notes.txt"); got != "old\n" {
		t.Fatalf("before the approval the file has %q", got)
	}
	typeOn(t, keyboard, "y\n")
	edit.says("Which colour?", "2. Blue", "Answer")
	typeOn(t, keyboard, "2\n")
	edit.exits(0).printed("Edited.\n").says("tokens in")
	git("status", "--porcelain").printed(" M notes.txt\n")
	if got := server.Last(t).Conversation; u.read("notes.txt") != "new\n" || !strings.Contains(got, `="Blue"`) {
		t.Fatalf("the file has %q after the conversation %s", u.read("notes.txt"), got)
	}

	u.run(0, "run", "--session", "s", "--model", "sonnet", "--effort", "low", model.Shell("echo 1 > denied")+model.Say("Tried.")).
		printed("Tried.\n").says("denied, since there is no terminal")
	last := server.Last(t)
	if u.read("denied") != "" || !strings.Contains(last.Conversation, "heron") || !strings.Contains(last.Model, "sonnet") || last.Effort != "low" {
		t.Fatalf("the file has %q after a call of %s at effort %s", u.read("denied"), last.Model, last.Effort)
	}
	u.run(2, "run", "--session", "s", "--agent", "shell", "true").says("has the agent claude")
}

func TestRunStreamsToATerminalSafelyUntilCtrlC(t *testing.T) {
	u, _ := newUser(t).withClaude()
	p := u.command("run", "--agent", "claude", "--approvals", "allow",
		model.Say("First \x1b]0;title\a words.")+model.Shell("echo 1 > allowed")+model.Say("Still writing")+model.Hold("never"))
	keyboard := p.startOnTerminal(false)
	p.says(`First \x1b]0;title\a words.`, "Still writing").says("→ Bash echo 1 > allowed")
	typeOn(t, keyboard, "\x03")
	p.exits(130).says("the turn was cancelled").neverShows("\x1b")
	if screen := p.stderr.String(); strings.Count(screen, "words.") != 1 || strings.Count(screen, "Still writing") != 1 || u.read("allowed") != "1\n" {
		t.Errorf("the file has %q after %s", u.read("allowed"), p)
	}
}

func TestRunLendsClaudeTheUsersLogin(t *testing.T) {
	u, server := newUser(t).withClaude()
	u = u.with("ANTHROPIC_API_KEY=", "DROVER_AGENT=claude")
	u.run(1, "run", "hello").says("provider_auth", "login is missing")

	check(t, os.Mkdir(filepath.Join(u.home, ".claude"), 0o700))
	check(t, os.WriteFile(filepath.Join(u.home, ".claude/.credentials.json"), []byte(`{"claudeAiOauth":{"accessToken":"`+model.Key+`"}}`), 0o600))
	u.run(0, "run", "--approvals", "deny", model.Shell("echo 1 > denied")+model.Say("Hello.")).printed("Hello.\n").says("denied: Bash")
	if auth := server.Last(t).Auth; auth != model.AuthBearer || u.read("denied") != "" {
		t.Errorf("the model was called with %q, and the file has %q", auth, u.read("denied"))
	}
}

func TestClientCommandsControlClaude(t *testing.T) {
	u, server := newUser(t).withClaude()
	dev := u.startDev("--workers", "1")
	u.run(0, "send", "s", "--agent", "claude", "--wait", "The word is heron.")
	u.run(0, "models", "s").prints("MODEL", "sonnet", "low,")
	u.run(0, "model", "s", "sonnet").printed("applied\n")
	u.run(0, "effort", "s", "low").printed("applied\n")
	u.run(1, "model", "s", "nope").says("model_change failed", "nope")
	u.run(0, "plan", "s", "on").printed("applied\n")
	u.run(0, "show", "s").prints("sonnet", "low", "plan mode")
	u.run(0, "plan", "s", "off").printed("applied\n")
	u.run(0, "model", "s", "--default").printed("applied\n")
	u.run(0, "effort", "s", "--default").printed("applied\n")
	u.run(0, "compact", "s").printed("applied\n")
	u.run(2, "approve", "s").says("no open request")

	asking := u.start("send", "s", "--wait", model.Shell("echo 1 > first")+model.Shell("echo 2 > second")+model.Ask("Colour?", "Red", "Blue")+model.Say("Done."))
	asking.says("asks: Bash: echo 1 > first; answer with drover approve s req-")
	u.run(2, "approve", "s", "req-0").says("unknown_request")
	u.run(0, "approve", "s", "--deny", "--message", "Not today.").printed("applied\n")
	asking.says("asks: Bash: echo 2 > second")
	u.run(0, "approve", "s", "--option", "allow")
	asking.says("asks: Colour?")
	u.run(0, "show", "s").prints("waiting (approval)", "q1: Colour? Red | Blue")
	u.run(2, "approve", "s").says("is a question")
	u.run(0, "approve", "s", "--answer", "q1=Blue")
	asking.exits(0).printed("Done.\n")
	if got := server.Last(t).Conversation; !strings.Contains(got, "Not today.") || !strings.Contains(got, `="Blue"`) || !strings.Contains(got, model.Summary) {
		t.Errorf("the conversation is %s", got)
	}

	u.run(0, "clear", "s").printed("applied\n")
	u.run(0, "send", "s", "--wait", "afresh")
	if got := server.Last(t).Conversation; strings.Contains(got, "Not today.") {
		t.Errorf("after a clear the conversation is %s", got)
	}
	u.endDev(dev)
}
