package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/agentrig"
)

// standIn plays Claude Code, and runs each message's text as a script.
const standIn = `#!/usr/bin/env bash
field() { [[ $line =~ \"$1\":\"([^\"]*)\" ]] && echo "${BASH_REMATCH[1]}"; }
fill() { head -c $1 /dev/zero | tr '\0' x; }
escaped() { echo -n '\n'; fill $1; }
say() { echo -n '{"type":"assistant","message":{"content":[{"type":"text","text":"'; "$@"; echo '"}]}}'; }
odd='odd\u001b]52;c;eA==\u0007\u001b[2J\u009b2J\r\u202e\u0008'
odd() { echo -n "$odd"; }
ask() { echo '{"type":"control_request","request_id":"r","request":{"subtype":"can_use_tool","tool_name":"'$1'","input":'$2'}}'; read -r line; }
misbehave() {
	say odd
	echo '{"type":"assistant","message":{"model":"'$odd'","content":[{"type":"tool_use","id":"c","name":"'$odd'","input":{"command":"'$odd'"}}]}}'
	ask $odd '{"'$odd'":"'$odd'"}'
	ask AskUserQuestion '{"questions":[{"question":"'$odd'","options":[{"label":"'$odd'","description":"'$odd'"}]}]}'
	echo '{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"c","content":"'$odd'","is_error":true}]}}'
	printf "$(odd)" > "$(printf 'odd\033[2J')"
	echo '{"type":"result","subtype":"success","is_error":true,"result":"'$odd'"}'
}
while read -r line; do
	if [[ $(field type) == control_request ]]; then
		echo '{"type":"control_response","response":{"subtype":"success","request_id":"'$(field request_id)'"}}'
	else
		echo '{"type":"command_lifecycle","command_uuid":"'$(field uuid)'","state":"started"}'
		eval "$(field text)"
		echo '{"type":"result","subtype":"success"}'
	fi
done
`

// withStandIn starts a broker, and a worker that offers shell and the stand-in as claude.
func (u user) withStandIn() (user, *process, bus.Options) {
	check(u.t, os.Chmod(u.write("claude", standIn), 0o700))
	config := u.write("drover.yaml", `agents: {shell: {}, claude: {command: ./claude, provider: {url: "http://127.0.0.1:1", key_env: KEY}}}`)
	server := testenv.StartServer(u.t)
	u = u.with("DROVER_NATS=" + server.URL)
	return u, u.with("KEY=made-up").startWorker("--config", config), bus.Options{URL: server.URL}
}

func peakMiB(t *testing.T, p *process) (peak int) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	check(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &peak)
	check(t, err)
	return peak >> 10
}

func TestAHundredMegabytesInOneTurnLeaveTheWorkerSmallAndItsNeighbourRunning(t *testing.T) {
	for name, test := range map[string]struct {
		agent, script string
		always        bool
	}{
		"a script":          {"shell", `head -c 100000000 /dev/zero | tr '\0' x`, true},
		"many items":        {"claude", "for i in {1..8}; do say fill 12500000; done", true},
		"the largest items": {"claude", "say fill 33000000; say escaped 67000000", false},
		"one line":          {"claude", "say fill 100000000", false},
	} {
		t.Run(name, func(t *testing.T) {
			if !test.always {
				agentrig.OnlyWhole(t)
			}
			u, worker, fleet := newUser(t).withStandIn()
			client, err := bus.Connect(fleet)
			check(t, err)
			defer client.Close()
			_, err = client.Send(t.Context(), "loud", &schema.Message{Settings: schema.Settings{Agent: test.agent}, Text: test.script})
			check(t, err)
			var info schema.Info
			turns := 0
			for ctx := testenv.Context(t); info.Status != schema.StatusIdle; turns++ {
				u.run(0, "send", "neighbour", "--agent", "shell", "--wait", "echo on").printed("on\n")
				info, err = client.Info(ctx, "loud")
				if check(t, err); info.Status == schema.StatusFailed {
					t.Fatalf("the turn failed: %+v", info)
				}
			}
			peak := peakMiB(t, worker)
			if t.Logf("the worker's peak was %d MiB, and its neighbour ran %d turns", peak, turns); peak >= 256 {
				t.Error("that is too much")
			}
			worker.signal(syscall.SIGTERM).exits(0)
		})
	}
}

func TestNoCommandLetsAnAgentsTextSteerTheTerminal(t *testing.T) {
	u, worker, _ := newUser(t).withStandIn()
	const odd, spelled = "odd\x1b[2J\u009b2J\u202e\b", `odd\x1b`
	isPlain := func(p *process) {
		t.Helper()
		screen := strings.ReplaceAll(p.stderr.String(), "\r\n", "\n")
		if strings.ContainsFunc(screen, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' || r == '\u202e' }) {
			t.Errorf("%q showed %q", p.Args[1:], screen)
		}
	}
	shows := func(status int, want string, args ...string) {
		t.Helper()
		p := u.command(args...)
		p.startOnTerminal(false)
		isPlain(p.exits(status).says(want))
	}

	shows(0, spelled, "send", "s", "--agent", "claude", "--title", odd, "--label", "k="+odd, "--wait", "say odd")
	run := u.command("run", "--session", "s", "misbehave")
	keyboard := run.startOnTerminal(false)
	run.says(spelled, "Allow?")
	shows(0, spelled, "show", "s")
	_, err := io.WriteString(keyboard, "y\n")
	check(t, err)
	run.says("Answer [")
	_, err = io.WriteString(keyboard, "1\n")
	check(t, err)
	isPlain(run.exits(1).says("Answer [", "provider_error"))

	shows(0, spelled, "ls")
	shows(0, spelled, "show", "s")
	shows(0, spelled, "watch", "s", "--no-follow")
	shows(0, `\u009b`, "watch", "s", "--no-follow", "--json")
	shows(0, spelled, "files", "s")
	shows(0, spelled, "file", "s", "odd\x1b[2J")
	shows(2, "unknown_file", "file", "s", odd)
	worker.signal(syscall.SIGTERM).exits(0)
}
