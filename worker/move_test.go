package worker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/worker"
)

const fillHome = `mkdir -p ~/.local/bin ~/.cache/pip ~/.ssh node_modules
echo mine | tee ~/.gitconfig ~/.local/bin/tool ~/.cache/pip/wheel ~/.ssh/id_ed25519 node_modules/left-pad`

func excludeModules() schema.Command {
	return &schema.Create{Settings: schema.Settings{Workspace: schema.Workspace{Exclude: []string{"node_modules"}}}}
}

func TestAMoveTakesTheHomeAndNamesWhatStaysBehind(t *testing.T) {
	for _, how := range []string{"drain", "crash", "parking"} {
		t.Run(how, func(t *testing.T) {
			f := newFleet(t)
			options := worker.Options{}
			if how == "parking" {
				options.ParkAfter = time.Millisecond
			}
			first := f.StartWorker(options)
			s := f.Session("s", "shell")
			s.Send(excludeModules())
			s.Turn(fillHome)
			if how == "parking" {
				s.Await(schema.EventSessionReleased)
			}
			if how == "drain" {
				first.Drain()
				testenv.Receive(t, first.Done)
			}
			first.Kill()

			f.StartWorker(worker.Options{})
			sent := s.Say("ls; cat ~/.gitconfig ~/.local/bin/tool; ls -A ~ | grep -e cache -e ssh")
			lost := s.Await(schema.EventSessionRecovered).Lost
			equal(t, len(lost), 1)
			equal(t, lost[0].Kind, schema.LostLeftBehind)
			contains(t, lost[0].Message, `"node_modules"`, `"~/.cache/pip"`, `"~/.ssh"`)
			// A shell would run a note as a script.
			equal(t, s.Ending(sent, completed).Text, "mine\nmine\n")
			equal(t, strings.Count(testenv.Outline(s.History()), "session.recovered"), 1)
		})
	}
}

func TestAnAgentIsToldOnceWhatAMoveLeftBehind(t *testing.T) {
	f, server := withAPI(t, "approvals: allow")
	first := f.StartWorker(worker.Options{})
	s := f.Session("s", "api")
	s.Send(excludeModules())
	s.Turn(model.Shell(fillHome))
	s.Do(&schema.Stop{}, schema.OutcomeApplied)
	told := func(message string) int {
		s.Turn(message + model.Say("ok"))
		return strings.Count(server.Last(t).Conversation, "These are gone")
	}
	equal(t, told("on the same worker"), 0)
	first.Drain()
	testenv.Receive(t, first.Done)

	f.StartWorker(worker.Options{})
	equal(t, told("after the move"), 1)
	contains(t, server.Last(t).Conversation, `"node_modules"`, `"~/.cache/pip"`)
	equal(t, told("and again"), 1)
}
