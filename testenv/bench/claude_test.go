package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/testenv/programs"
)

func BenchmarkClaude(b *testing.B) {
	// The CLI goes on working for a moment after it has answered.
	quietly := func(b *testing.B, work func() time.Duration) side {
		return timed(func() time.Duration {
			awaitQuiet(b, 30*time.Millisecond)
			return work()
		})
	}
	b.Run("Warm", func(b *testing.B) {
		f, launch := startClaudeFleet(b)
		direct := launch.start(b)
		defer direct.close()
		direct.turn(model.Say("hello"), "hello")
		toolCall := func() (prompt, answer string) {
			word := unique()
			return model.Shell("echo " + word + " | tee note"), "done: " + word
		}
		ours, theirs := alternate(40, quietly(b, func() time.Duration {
			prompt, answer := toolCall()
			return f.timeTurn("s", say(prompt), answer)
		}), quietly(b, func() time.Duration {
			start := time.Now()
			direct.turn(toolCall())
			return time.Since(start)
		}), f)
		record(b, row{"Claude Code, warm turn with a tool call", "the CLI driven directly", seconds, ours, theirs, 1.15})
	})
	b.Run("First", func(b *testing.B) {
		f, launch := startClaudeFleet(b)
		f.stop("s")
		ours, theirs := alternate(12, quietly(b, func() time.Duration {
			word := unique()
			defer f.stop(word)
			return f.timeTurn(word, begin("claude", model.Say(word)), word)
		}), quietly(b, func() time.Duration {
			word, start := unique(), time.Now()
			direct := launch.start(b)
			defer direct.close()
			direct.turn(model.Say(word), word)
			return time.Since(start)
		}), f)
		record(b, row{"Claude Code, first turn of a new session", "the CLI launched directly", seconds, ours, theirs, 1.15})
	})
}

// stop ends a session's processes.
func (f *fleet) stop(session string) {
	ctx := testenv.Context(f.b)
	sent, err := f.client.Send(ctx, session, &schema.Stop{})
	check(f.b, err)
	result, err := f.client.Result(ctx, sent)
	if check(f.b, err); result.Outcome != schema.OutcomeApplied {
		f.b.Fatalf("the stop was %s: %v", result.Outcome, result.Error)
	}
}

// claudeLaunch is how the driver ran the CLI, as its process shows.
type claudeLaunch struct {
	args, env           []string
	workspace, modelURL string
}

// startClaudeFleet leaves the session "s" running, after one turn.
func startClaudeFleet(b *testing.B) (*fleet, claudeLaunch) {
	claude, url := programs.Claude(b), model.Start(b).URL
	f := newFleet(b, startBrokers(b, 1)...)
	w := f.startWorker("worker", fmt.Sprintf("agents: {claude: {command: [%q], approvals: allow, provider: {url: %q}}}", claude, url))
	f.timeTurn("s", begin("claude", model.Say("hello")), "hello")
	for _, pid := range descendants(w.PID()) {
		list := func(file string) []string {
			data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // the process may have ended
			return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
		}
		if args := list("cmdline"); args[0] == claude {
			workspace, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
			check(b, err)
			return f, claudeLaunch{args, list("environ"), workspace, url}
		}
	}
	b.Fatal("the worker runs no Claude Code")
	return nil, claudeLaunch{}
}

// directClaude is the CLI with no sandbox, proxy or broker.
type directClaude struct {
	b       *testing.B
	command *exec.Cmd
	in      io.Writer
	out     *json.Decoder
}

// start repeats the launch in a new home and workspace, straight at the scripted model.
func (l claudeLaunch) start(b *testing.B) directClaude {
	value := func(list []string, prefix string) string {
		return strings.TrimPrefix(list[slices.IndexFunc(list, func(s string) bool { return strings.HasPrefix(s, prefix) })], prefix)
	}
	workspace := b.TempDir()
	anew := strings.NewReplacer(
		"="+value(l.env, "HOME="), "="+b.TempDir(), "="+l.workspace, "="+workspace, "TMPDIR="+value(l.env, "TMPDIR="), "TMPDIR="+b.TempDir(),
		value(l.env, "ANTHROPIC_BASE_URL="), l.modelURL, value(l.env, "ANTHROPIC_API_KEY="), model.Key,
		value(l.args, "--session-id="), uuid.NewString(),
	)
	command := exec.CommandContext(b.Context(), l.args[0])
	for _, arg := range l.args[1:] {
		command.Args = append(command.Args, anew.Replace(arg))
	}
	for _, variable := range l.env {
		// The sandbox's proxy is not there outside it.
		if name, _, _ := strings.Cut(variable, "="); !strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			command.Env = append(command.Env, anew.Replace(variable))
		}
	}
	command.Dir, command.Stderr = workspace, os.Stderr
	// Linux shares the cores out among sessions, and a sandbox has its own.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	in, err := command.StdinPipe()
	check(b, err)
	out, err := command.StdoutPipe()
	check(b, err)
	check(b, command.Start())
	fmt.Fprintln(in, `{"type":"control_request","request_id":"1","request":{"subtype":"initialize"}}`)
	return directClaude{b, command, in, json.NewDecoder(out)}
}

// turn allows each tool at once. It must end with that text.
func (c directClaude) turn(prompt, want string) {
	defer time.AfterFunc(testenv.Patience, func() { _ = c.command.Process.Kill() }).Stop()
	fmt.Fprintf(c.in, `{"type":"user","uuid":%q,"message":{"role":"user","content":[{"type":"text","text":%q}]}}`+"\n", uuid.NewString(), prompt)
	for {
		var frame struct {
			Type, Result string
			RequestID    string `json:"request_id"`
		}
		switch check(c.b, c.out.Decode(&frame)); {
		case frame.Type == "control_request":
			fmt.Fprintf(c.in, `{"type":"control_response","response":{"subtype":"success","request_id":%q,"response":{"behavior":"allow"}}}`+"\n", frame.RequestID)
		case frame.Type == "result" && frame.Result == want:
			return
		case frame.Type == "result":
			c.b.Fatalf("Claude Code answered %q, want %q", frame.Result, want)
		}
	}
}

func (c directClaude) close() {
	_ = c.command.Process.Kill() // it may have exited
	_ = c.command.Wait()         // the signal is no error here
}
