package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/testenv/programs"
)

func (u user) withRepository(agents string) (user, *testenv.GitServer) {
	git := testenv.StartGitServer(u.t)
	config := "agents: {" + agents + "}\ngit: [{url_prefix: '" + git.URL + "', token_file: '" + git.TokenFile + "'}]"
	return u.with("DROVER_CONFIG=" + u.write("drover.yaml", config)), git
}

func TestClaudesFixInAWorktreeIsTheDiffOfTheRealFile(t *testing.T) {
	u, _ := newUser(t).withClaude()
	u, git := u.withRepository("claude: {}")
	git.Branch("side", git.Commit("main", map[string]string{"file": "old\n"}))
	base := git.Commit("side", map[string]string{"ahead": "of the default branch\n"})
	u.run(0, "run", "--agent", "claude", "--session", "s", "--approvals", "allow", "--git", git.URL, "--ref", "side",
		model.Tool("EnterWorktree", `{"name":"fix"}`)+model.Shell("basename $PWD > file")+model.Say("Fixed."))
	diff := u.run(0, "diff", "s").neverShows(".claude").neverShows("omitted")
	want := git.Git("rev-parse", git.Commit("side", map[string]string{"file": "fix\n"})+"^{tree}")
	if git.Apply(base, diff.stdout.String()) != want {
		t.Errorf("the patch is not just the fix: %s", diff)
	}
}

func TestACommitInASubmoduleHasAnAuthorAndDiffSaysThatItIsOmitted(t *testing.T) {
	u, git := newUser(t).withRepository("shell: {}")
	lib := git.Commit("lib", map[string]string{"file": "old\n"})
	git.Commit("main", map[string]string{".gitmodules": "[submodule \"lib\"]\npath = lib\nurl = " + git.URL + "\n"})
	clone := git.Clone()
	git.Git("-C", clone, "update-index", "--add", "--cacheinfo", "160000,"+lib+",lib")
	git.Git("-C", clone, "commit", "--message", "Add lib")
	git.Git("-C", clone, "push")
	u.run(0, "run", "--agent", "shell", "--session", "s", "--git", git.URL,
		"git submodule -q update --init; cd lib; echo new > file; git commit -qam Fix; git log -1 --format=%an").printed("Agent\n")
	u.run(0, "diff", "s").printed("").says("omitted lib: ", "not been pushed", "omitted lib/file: ")
	if diff := decode[schema.Diff](u.run(0, "diff", "s", "--json"))[0]; len(diff.Omitted) != 2 || diff.Omitted[1].Path != "lib/file" {
		t.Errorf("got %v", diff)
	}
}

func TestALocalRunCommitsAndBranchesButPlantsNoHook(t *testing.T) {
	u, origin := shellUser(t), testenv.StartGitServer(t)
	origin.Branch("side", origin.Commit("main", map[string]string{"file": "old\n"}))
	u.dir = origin.Clone()
	u.run(0, "run", `{ echo 'touch ran' > .git/hooks/post-commit; git config core.fsmonitor 'touch ran'; } 2>/dev/null
		git switch -q side && git switch -qc fix origin/side && echo new > file && git commit -qam Fix`)
	git := programs.Need(t, "git")
	u.program(git, "log", "-1", "--format=%s%d").start().exits(0).printed("Fix (HEAD -> fix)\n")
	left, _ := filepath.Glob(filepath.Join(u.dir, ".git/co[mn]*"))
	if u.read(".git/hooks/post-commit") != "" || strings.Contains(u.read(".git/config"), "fsmonitor") || len(left) != 1 {
		t.Errorf("the repository has %v, and the settings\n%s", left, u.read(".git/config"))
	}
}

func TestClaudeCanEnterAWorktreeInAGuardedFolder(t *testing.T) {
	u, _ := newUser(t).withClaude()
	origin := testenv.StartGitServer(t)
	origin.Commit("main", map[string]string{"file": "old\n"})
	u.dir = origin.Clone()
	u.run(0, "run", "--agent", "claude", "--approvals", "allow",
		model.Tool("EnterWorktree", `{"name":"fix"}`)+model.Shell("echo new > file; git commit -am Fix")+model.Say("Fixed."))
	u.program(programs.Need(t, "git"), "show", "worktree-fix:file").start().exits(0).printed("new\n")
}
