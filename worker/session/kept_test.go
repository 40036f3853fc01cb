package session_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/session"
)

func TestALargeElementOfAListIsStoredOnce(t *testing.T) {
	large := strings.Repeat("x", 3<<10)
	for name, add := range map[string]func(r *rig, text string){
		"approvals": func(r *rig, text string) {
			request := asked(text[:8], schema.ApprovalTool)
			request.Request.Input = encode(text)
			r.agent(request)
		},
		"signals": func(r *rig, text string) { r.command("signal", fmt.Sprintf(`{"name":"ci","payload":%q}`, text)) },
		"letters": func(r *rig, text string) {
			task := session.Delegate{Text: text, Settings: schema.Settings{Agent: "a"}, Offer: &r.grant.Offer}
			if children := r.machine.State().Children(); len(children) > 0 {
				task.Child = children[0].ID
			}
			_, _ = ask(r, task)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t, "first")
			for i := range 12 {
				add(r, fmt.Sprint(i, large))
			}
			// Until they take 8 KiB, the first few are written again.
			copies := 0
			for _, record := range r.records {
				copies += bytes.Count(record, []byte(large))
			}
			equal(t, copies, 12+1+2)
			equal(t, string(encode(normal(r.fold()))), string(encode(normal(*r.machine.State()))))
		})
	}
}

func TestAnOrdinarySessionStaysInTheFirstFormat(t *testing.T) {
	r := running(t, "first")
	r.message("second")
	r.agent(asked("r", schema.ApprovalTool), called("a"), called("b"), said("hello"))
	r.command("stop", "{}")
	for _, data := range r.records {
		var record session.Record
		equal(t, json.Unmarshal(data, &record), nil)
		equal(t, store.FormatOf(record), 1)
	}
}

func TestARecordThatKeepsWhatWasNotThereIsRefused(t *testing.T) {
	for _, order := range []string{"[0]", "[-1]", "[-2]"} {
		_, err := session.Fold([]json.RawMessage{[]byte(`{"waits":{},"kept":{"signals":` + order + `}}`)})
		equal(t, err != nil, true)
	}
}
