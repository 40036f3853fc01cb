package acp

import (
	"testing"

	"github.com/drover/drover/testenv/conformance"
)

func TestConformance(t *testing.T) {
	for name, agent := range map[string]conformance.Agent{
		"opencode": {Model: "scripted-one", OtherModel: "scripted-two", Effort: "high"},
		"qwen":     {Model: "scripted-one", OtherModel: "scripted-two", Effort: "high"},
		"gemini":   {Model: "gemini-2.5-pro", OtherModel: "scripted-two", Env: "{GEMINI_MAX_ATTEMPTS: 1}"},
		"copilot":  {Model: "scripted-one", OtherModel: "scripted-two", Effort: "high"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			agent.Driver = Drivers()[name]
			conformance.Run(t, agent)
		})
	}
}
