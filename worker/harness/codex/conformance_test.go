package codex

import (
	"testing"

	"github.com/drover/drover/testenv/conformance"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Agent{
		Driver: Driver{}, Model: "gpt-5.5", OtherModel: "gpt-5.6-luna", Effort: "high", Main: []string{"turn", "tool", "move"},
	})
}

func TestTerminalConformance(t *testing.T) {
	conformance.Run(t, conformance.Agent{
		Driver: TerminalDriver{}, Model: "gpt-5.5", OtherModel: "gpt-5.6-luna", Effort: "high", TypedClear: "/new", TypedQuit: "/quit",
		Main: []string{"typed turn"},
	})
}
