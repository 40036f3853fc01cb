package gateway

import (
	"bufio"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/programs"
	"github.com/drover/drover/testenv/puppet"
	"github.com/drover/drover/worker/harness"
)

func TestTheExampleBotsAskForApprovalAndAnswerOnceThroughAnOutage(t *testing.T) {
	for program, script := range map[string]string{"python3": "bot.py", "node": "bot.mjs"} {
		t.Run(program, func(t *testing.T) {
			r := newRig(t).withWorker()
			address, err := url.Parse(r.url)
			check(t, err)
			relay := testenv.StartRelay(t, address.Host)
			bot := exec.CommandContext(testenv.Context(t), programs.Need(t, program), "../../docs/examples/bot/"+script, "alice-chat", "puppet")
			bot.Env = append(os.Environ(), "DROVER_GATEWAY=http://"+relay.Address, "DROVER_TOKEN="+alice, "no_proxy=*")
			bot.Stderr = t.Output()
			keyboard, _ := bot.StdinPipe()
			output, _ := bot.StdoutPipe()
			check(t, bot.Start())
			lines := bufio.NewScanner(output)
			prints := func(want string) {
				t.Helper()
				lines.Scan()
				equal(t, lines.Text(), want)
			}

			fmt.Fprintln(keyboard, "tidy up")
			agent := r.Puppet.Started()
			turn := puppet.Expect[harness.Send](agent)
			equal(t, turn.Content.Text(), "tidy up")
			agent.Delta("item", 0, "a draft")
			agent.Emit(harness.ApprovalAsked{Ref: "r", Request: schema.ApprovalRequest{Kind: schema.ApprovalTool, Summary: "rm old"}})
			prints("Allow rm old? [y/n]")
			relay.Cut()
			fmt.Fprintln(keyboard, "y")
			relay.Heal()
			equal(t, puppet.Expect[harness.Answer](agent).Allow, true)
			agent.Emit(harness.ApprovalAsked{Ref: "q", Request: schema.ApprovalRequest{Kind: schema.ApprovalQuestion, Questions: []schema.Question{{ID: "q1", Text: "Which?"}}}})
			prints("Which?")
			fmt.Fprintln(keyboard, "all")
			equal(t, fmt.Sprint(puppet.Expect[harness.Answer](agent).Answers), "map[q1:[all]]")
			agent.Say("Tidied ✓")
			agent.Emit(harness.TurnEnded{Turn: turn.Turn})
			prints("Tidied ✓")

			keyboard.Close()
			prints("")
			check(t, bot.Wait())
		})
	}
}
