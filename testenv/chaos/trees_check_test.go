package chaos

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/schema"
)

func TestTheCheckerFindsWhatATreeLosesOrDoubles(t *testing.T) {
	const root = "tree_a"
	type events = []schema.Event
	call := func(tool, output string) events {
		return events{
			{Item: &schema.Item{Type: schema.ItemCall, CallID: "c", Name: tool}},
			{Item: &schema.Item{Type: schema.ItemCallOutput, CallID: "c", Output: output}},
		}
	}
	var (
		result = events{{
			Type: schema.EventChildCompleted, Status: schema.TaskCompleted, Child: &schema.Child{ID: root + "-1", Agent: "shell"},
			TaskResult: schema.TaskResult{Output: "word\n", PatchBlob: &schema.Blob{}},
		}}
		wake, fire = events{{Type: schema.EventMessageAccepted, Actor: schema.ActorInbox}}, events{{Type: schema.EventMessageAccepted, Actor: schema.ActorWait}}
		read, wait = call("sys_read_inbox", `<result session="tree_a-1" agent="shell">`), call("sys_wait", "")
		done       = events{{Type: schema.EventResponseCompleted}}
		lost       = events{{Type: schema.EventResponseFailed, Error: &schema.Error{Code: schema.CodeWorkerLost}}}
	)
	for _, c := range []struct {
		events  events
		witness string
		command schema.CommandName
		want    string
	}{
		{slices.Concat(result, wake, read, lost, wake, read, wait, done, fire), "word", "", "<nil>"},
		{slices.Concat(result, wake, lost, wake, lost, wake, lost), "word", "", "<nil>"},
		{slices.Concat(result, wait), "word", schema.CommandStop, "<nil>"},
		{slices.Concat(result, read, done), "word word", schema.CommandStop, "ran 2 times"},
		{slices.Concat(result, read, done), "", "", "never ran"},
		{slices.Concat(result, read, done, read), "word", "", "read before"},
		{slices.Concat(result, wake, read, lost), "word", "", "no completed turn read"},
		{wait, "", "", "never ended"},
		{slices.Concat(wait, fire, fire), "", "", "a wait that is over"},
		{events{{Type: schema.EventSessionCreated}}, "", schema.CommandDelete, "outlived"},
	} {
		record := Record{Commands: []Command{{Session: root, Name: c.command}}, Witness: map[string][]string{root: strings.Fields(c.witness)}}
		for _, event := range c.events {
			event.Session = root
			record.Events = append(record.Events, event)
		}
		if got := fmt.Sprint(checkTrees(record)); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
