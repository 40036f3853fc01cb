package qwen

import (
	"testing"
	"time"

	"github.com/drover/drover/worker/harness"
)

func TestATurnEndsOnlyOnceItsLastAnswerIsInTheTranscript(t *testing.T) {
	var events []harness.Event
	a := newAgent(Terminal().cli, harness.Launch{Emit: func(e harness.Event) { events = append(events, e) }}, "")
	a.turn = &turn{id: "t", prompted: time.Date(2030, 1, 1, 0, 0, 1, 0, time.UTC), idle: time.Now(), stopped: true}
	for _, line := range []string{
		`{"type":"assistant","timestamp":"2030-01-01T00:00:00.000Z","message":{"parts":[{"text":"of the turn before"}]}}`,
		`{"type":"assistant","timestamp":"2030-01-01T00:00:02.000Z","message":{"parts":[{"text":"first"},{"functionCall":{"name":"tool"}}]}}`,
		`{"type":"tool_result","timestamp":"2030-01-01T00:00:03.000Z","message":{"parts":[{"functionResponse":{}}]}}`,
		`{"type":"assistant","timestamp":"2030-01-01T00:00:04.000Z","message":{"parts":[{"text":"done"}]}}`,
	} {
		a.settleTurn()
		expect(t, "0", len(events))
		var r record
		harness.Decode([]byte(line), &r)
		a.recorded(&r)
	}
	expect(t, "false", a.unsaved())
}
