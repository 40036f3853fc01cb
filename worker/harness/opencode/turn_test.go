package opencode

import (
	"testing"

	"github.com/drover/drover/testenv/agentrig"
	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/harness/acp"
)

func TestAnAnswerThatIsCompleteWhenFirstReportedCountsOnce(t *testing.T) {
	var events []harness.Event
	launch := harness.Launch{Emit: func(e harness.Event) { events = append(events, e) }, Progress: func() {}}
	a := newAgent(Terminal().cli, launch, acp.Setup{})
	defer a.end()
	a.Items, a.session, a.work = harness.NewItems(launch), "s", &work{turn: "t", begun: true}
	const answer = `{"type":"message.updated","properties":{"sessionID":"s","info":{"id":"m","role":"assistant","time":{"completed":1},"tokens":{"output":7}}}}`
	for _, line := range []string{
		answer, `{"type":"message.part.updated","properties":{"sessionID":"s","part":{"id":"p","messageID":"m","type":"text","text":"hi","time":{"end":1}}}}`, answer,
	} {
		var e event
		harness.Decode([]byte(line), &e)
		a.handle(&e)
	}
	expect(t, "true 7 1", a.work.answered, a.work.usage()[0].OutputTokens, len(events))
	expect(t, "hi", agentrig.All[harness.Output](events)[0].Item.Text)
}
