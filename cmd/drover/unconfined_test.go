package main

import (
	"os"
	"path/filepath"
	"testing"
)

// withBrokenBubblewrap fails as bubblewrap does on a stock Ubuntu 24.04, and names no network.
func (u user) withBrokenBubblewrap() user {
	folder := u.t.TempDir()
	script := "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n"
	check(u.t, os.WriteFile(filepath.Join(folder, "bwrap"), []byte(script), 0o700))
	return u.with("PATH="+folder+":/usr/bin:/bin", "DROVER_NETWORK=")
}

func TestWithNoSandboxARunThatCountsOnOneIsRefused(t *testing.T) {
	u := shellUser(t).withBrokenBubblewrap()
	u.write("drover.yaml", `agents:
  plain: {harness: shell}
  closed: {harness: shell, sandbox: {network: none}}
  mounted: {harness: shell, mounts: [/usr/share]}
  bare: {harness: shell, workspace: none}
  trusting: {harness: api, approvals: allow}
  lead: {harness: api, subagents: [lead, closed]}
  open: {harness: shell, sandbox: {type: none}, approvals: allow}`)
	configured := func(agent string) []string { return []string{"--config", "drover.yaml", "--agent", agent} }
	for _, c := range []struct {
		flags []string
		need  string
	}{
		{[]string{"--network", "none"}, "--network"},
		{[]string{"--network", "public"}, "--network"},
		{[]string{"--git", "http://git.invalid/app.git"}, "--git"},
		{[]string{"--approvals", "allow"}, "--approvals allow"},
		{configured("closed"), `"sandbox" of agent closed`},
		{configured("mounted"), `"mounts" of agent mounted`},
		{configured("bare"), `"workspace: none" of agent bare`},
		{configured("trusting"), `"approvals: allow" of agent trusting`},
		{configured("lead"), `"sandbox" of agent closed`},
	} {
		u.run(2, append([]string{"run", "touch ran"}, c.flags...)...).
			says(c.need, "Permission denied", "--no-sandbox").neverShows("running without")
	}
	u.with("DROVER_NETWORK=none").run(2, "run", "touch ran").says("--network")
	if _, err := os.Stat(filepath.Join(u.dir, "ran")); err == nil {
		t.Error("a refused script has run")
	}

	u.run(0, "run", "--network", "none", "--no-sandbox", "echo ran").printed("ran\n")
	u.run(0, append([]string{"run", "echo ran"}, configured("plain")...)...).printed("ran\n").says("without a sandbox")
	u.run(0, append([]string{"run", "echo ran"}, configured("open")...)...).printed("ran\n")
}

func TestWithNoSandboxASessionInACloneIsNotContinued(t *testing.T) {
	u, git := newUser(t).withRepository("shell: {}")
	git.Commit("main", map[string]string{"file": "old\n"})
	u.run(0, "run", "--agent", "shell", "--session", "s", "--git", git.URL, "echo new > file")
	u = u.withBrokenBubblewrap()
	u.run(2, "run", "--session", "s", "echo newer > file").says("--git", "--no-sandbox")
	u.run(0, "diff", "s").prints("+new\n")
}

func TestAnUnconfinedAgentGetsNoConfiguredSecret(t *testing.T) {
	u := shellUser(t).withBrokenBubblewrap()
	u = u.with("OWN=word", "GIT_TOKEN=made-up-for-git", "SAME=Bearer made-up-for-git", "MODEL_KEY=made-up-for-a-model",
		"MCP_KEY=made-up", "OPENAI_API_KEY=made-up-by-default", "DROVER_CONFIG="+u.write("drover.yaml", `agents:
  shell: {}
  api: {provider: {key_env: MODEL_KEY}, mcp: {db: {url: "http://mcp.invalid/", key_env: MCP_KEY}}}
  usual: {harness: api}
git: [{url_prefix: "http://git.invalid/", token_env: GIT_TOKEN}]`))
	u.run(0, "run", "env").prints("OWN=word").neverShows("made-up")
	u.run(0, "run", "--no-sandbox", "env").prints("OWN=word").neverShows("made-up")
}
