package config

import (
	"os"
	"strings"
	"testing"
)

func FuzzFile(f *testing.F) {
	f.Add("agents:\n  shell:\n  claude: &c\n    model: m\n    instructions: |\n      text\n    env: {A: 1.10}\n    timeouts: {stall: 5m}\n  b: {<<: *c, harness: claude}\n")
	f.Add("\ufeff%YAML 1.2\r\n---\r\nagents: {shell: {max_output: 2GiB, sandbox: {network: [public, \"[fd00::5]:1\"]}, mounts: [bin], subagents: [a]}}\r\n...\r\n")
	f.Add("agents:\n  ? !!str shell\n  : terminals: {top: {command: [bash, -c, 'x']}}\ngit:\n  - {url_prefix: \"https://git.example/\", push: false}\n")
	f.Add("agents: &a {shell: *a, <<: [*a]}")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "_command") {
			t.Skip("it could run a program")
		}
		m := newMachine(t)
		check(t, os.WriteFile(m.dir+"/drover.yaml", []byte(text), 0o600))
		agents, err := Load(m.dir+"/drover.yaml", m.Options)
		if err != nil && !strings.HasPrefix(err.Error(), m.dir+"/drover.yaml:") {
			t.Fatalf("the error names no line: %v", err)
		}
		for _, agent := range agents {
			if agent.Name == "" || agent.Driver == nil || len(agent.Command) == 0 {
				t.Fatalf("got %+v", agent)
			}
		}
	})
}
