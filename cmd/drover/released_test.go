package main

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/ops/broker"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/agentrig"
	"github.com/drover/drover/testenv/history"
	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/testenv/programs"
	"github.com/drover/drover/worker"
)

// unpackReleasedStore returns a folder with what the first release stored. testdata/make-store.sh says what that is.
func unpackReleasedStore(t *testing.T) string {
	dir := t.TempDir()
	if output, err := exec.Command("tar", "--no-same-owner", "-xzf", "testdata/store-0547faf.tar.gz", "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return dir
}

const releasedAgents = `agents:
  shell: {}
  api: {model: scripted, approvals: allow, subagents: [shell], tools: [sys_wait]}
  asking: {harness: api, model: scripted}
  claude: {model: sonnet, approvals: allow}
  codex: {model: gpt-5.5, approvals: allow}
  pi: {model: scripted, approvals: allow}
  opencode: {model: scripted, approvals: allow}
  qwen: {model: scripted, approvals: allow}`

func TestAFleetThatTheFirstReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	server, err := broker.Start(broker.Options{Dir: filepath.Join(unpackReleasedStore(t), "broker"), Listen: "127.0.0.1:0"})
	check(t, err)
	t.Cleanup(server.Close)
	scripted := model.Start(t)
	f := testenv.NewFleetOn(t, server.Bus())
	f.Unchecked = true // the event stream forgets after a week, so each history is checked below
	f.Config, f.Drivers = releasedAgents, drivers()
	f.Env = map[string]string{
		"PATH":               programs.Dir(t) + ":/usr/bin:/bin",
		"ANTHROPIC_BASE_URL": scripted.URL, "ANTHROPIC_API_KEY": model.Key,
		"OPENAI_BASE_URL": scripted.URL + "/v1", "OPENAI_API_KEY": model.Key,
	}
	f.StartWorker(worker.Options{})

	// open runs a test on a session, which must keep its promises across both releases.
	open := func(id string, test func(*testing.T, *testenv.Session)) {
		t.Run(id, func(t *testing.T) {
			s := f.Session(id, "").In(t)
			test(t, s)
			testenv.Eventually(t, func() error { return history.Check(s.History()) })
		})
	}
	shown := func(t *testing.T, texts ...string) {
		t.Helper()
		holds(t, scripted.Last(t).Conversation, texts...)
	}

	open("cut", func(t *testing.T, s *testenv.Session) {
		holds(t, string(s.Await(schema.EventResponseFailed).Error.Code), "worker_lost")
		holds(t, s.Await(schema.EventResponseCompleted).Text, "saved")
	})
	open("asking", func(t *testing.T, s *testenv.Session) {
		holds(t, string(s.Await(schema.EventApprovalResolved).Decision), "cancelled")
		holds(t, s.Await(schema.EventResponseCompleted).Turn, "asked")
	})
	open("files", func(t *testing.T, s *testenv.Session) {
		got := s.Turn(`git fsck --no-progress; git log --format=%s | cat; ls -1; cat link "moved/e/résumé 1"; ./run`)
		if want := "first\na\nlink\nmoved\nrun\none\nmore\ntwo\nran\n"; got != want {
			t.Errorf("the files are %q, want %q", got, want)
		}
		page, err := f.Client.List(testenv.Context(t), schema.ListQuery{Title: "Some files"})
		check(t, err)
		holds(t, page.Sessions[0].Labels["team"], "a")
	})
	open("waiter", func(t *testing.T, s *testenv.Session) {
		s.Do(&schema.Signal{Signal: "ci"}, schema.OutcomeApplied)
		s.Turn("Go on.")
		shown(t, `The signal "ci" came`)
	})
	open("parent", func(t *testing.T, s *testenv.Session) {
		child := s.Info().Children[0].ID
		s.Turn(model.Own("sys_session_send", `{"session":"`+child+`","text":"cat theirs"}`))
		holds(t, s.Await(schema.EventChildCompleted).Output, "done")
		holds(t, s.Await(schema.EventChildCompleted).Output, "child")
	})
	for _, id := range []string{"api", "claude", "fork", "codex", "pi", "opencode", "qwen"} {
		open(id, func(t *testing.T, s *testenv.Session) {
			if !slices.Contains([]string{"api", "claude"}, id) {
				agentrig.OnlyWhole(t)
			}
			s.Turn(model.Shell("sed s/^/file:/ mine") + model.Say("read"))
			shown(t, "The word is plum.", "Noted, 4711.", "file:"+s.Info().Agent)
			if id == "fork" {
				shown(t, "Noted, teal.")
			}
			for _, event := range s.History() {
				if len(event.Lost) > 0 {
					t.Errorf("it did not resume from its own record: %v", event.Lost)
				}
			}
		})
	}
}

func TestALocalRunThatTheFirstReleaseStoredOpensWhole(t *testing.T) {
	u := newUser(t).with("XDG_STATE_HOME=" + filepath.Join(unpackReleasedStore(t), "state"))
	scripted := model.Start(t)
	u = u.with("OPENAI_BASE_URL="+scripted.URL+"/v1", "OPENAI_API_KEY="+model.Key)
	// A local session belongs to its folder, which the test makes in a mount namespace of its own.
	run := func(args ...string) *process {
		return u.program(programs.Bubblewrap(t), append([]string{
			"--dev-bind", "/", "/", "--tmpfs", "/srv", "--dir", "/srv/project", "--chdir", "/srv/project",
			testenv.Binary(t), "run", "--no-sandbox",
		}, args...)...).start().exits(0)
	}
	run("--session", "local", "echo second").printed("second\n")
	run("--session", "chat", "Which word?")
	holds(t, scripted.Last(t).Conversation, "Noted, plum.")
}

func holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in …%s", part, text[max(0, len(text)-2000):])
		}
	}
}
