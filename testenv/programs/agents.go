package programs

import (
	_ "embed"
	"encoding/json"
	"testing"
)

// packages names the npm package of each agent CLI.
var packages = map[string]string{
	"claude":   "@anthropic-ai/claude-code",
	"codex":    "@openai/codex",
	"copilot":  "@github/copilot",
	"gemini":   "@google/gemini-cli",
	"opencode": "opencode-ai",
	"pi":       "@earendil-works/pi-coding-agent",
	"qwen":     "@qwen-code/qwen-code",
}

//go:embed package.json
var packageJSON []byte

// Agent returns the path of a pinned agent CLI, with links resolved. All but
// claude and opencode are scripts that need the node in Dir and the
// node_modules tree around them.
func Agent(t testing.TB, name string) string {
	t.Helper()
	if packages[name] == "" {
		t.Fatalf("%q is not a pinned agent CLI", name)
	}
	return pinned(t, name)
}

// Dir returns the folder that has every pinned program and node, for PATH. Its
// entries are links, and node may load libraries from beside its real place, so
// a sandbox needs the folder above this one.
func Dir(t testing.TB) string {
	t.Helper()
	pinned(t, "node")
	return binDir()
}

// Version returns the pinned version of an agent CLI, or "" if it is not one.
func Version(name string) string {
	var pins struct{ Dependencies map[string]string }
	if err := json.Unmarshal(packageJSON, &pins); err != nil {
		panic(err)
	}
	return pins.Dependencies[packages[name]]
}
