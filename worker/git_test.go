package worker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/worker"
)

// gitFleet has a private repository of one commit, and no worker yet.
func gitFleet(t *testing.T, shell, remote string) (f *testenv.Fleet, server *testenv.GitServer, commit string) {
	f, server = newFleet(t), testenv.StartGitServer(t)
	f.Config = fmt.Sprintf("agents: {shell: {%s}}\ngit: [{url_prefix: %q, token_file: %q, %s}]", shell, server.Prefix, server.TokenFile, remote)
	return f, server, server.Commit("main", map[string]string{"kept": "kept\n", "edited": "old\n", "gone": "gone\n", ".gitignore": "*.log\n"})
}

func cloning(url, ref string) *schema.Create {
	return &schema.Create{Settings: schema.Settings{Workspace: schema.Workspace{Git: url, Ref: ref}}}
}

func cloneOf(f *testenv.Fleet, id, url, ref string) *testenv.Session {
	s := f.Session(id, "shell")
	s.Do(cloning(url, ref), applied)
	return s
}

func diffOf(t *testing.T, f *testenv.Fleet, id string) schema.Diff {
	t.Helper()
	diff, err := f.Client.Diff(testenv.Context(t), id)
	check(t, err)
	return diff
}

func TestAPrivateRepositoryIsClonedAtABranchATagOrACommit(t *testing.T) {
	f, server, first := gitFleet(t, "", "")
	server.Tag("v1", first)
	server.Branch("kept", first) // also a file's name
	side, tip := server.Commit("kept", map[string]string{"edited": "side\n"}), server.Commit("main", map[string]string{"edited": "tip\n"})
	review := server.Commit("review", map[string]string{"edited": "review\n"})
	server.Git("update-ref", "refs/pull/1/head", review)
	server.Git("branch", "-D", "review")
	f.StartWorker(worker.Options{})
	for i, c := range [][2]string{
		{"", tip + " main tip"}, {"main", tip + " main tip"}, {"kept", side + " kept side"}, {"v1", first + " old"},
		{first[:12], first + " old"}, {"refs/pull/1/head", review + " review"},
	} {
		s := cloneOf(f, fmt.Sprint("s", i), server.URL, c[0])
		equal(t, s.Turn("echo $(git rev-parse HEAD; git branch --show-current; git status --porcelain; cat edited; git config remote.origin.url)"), c[1]+" "+server.URL+"\n")
	}
	diff := diffOf(t, f, "s2")
	equal(t, fmt.Sprint(diff.Base, diff.Patch, diff.Files), side+"[]")
}

func TestPushingNeedsTheOperatorsLeave(t *testing.T) {
	for _, c := range [][3]string{{"", "push: false", "set push: true"}, {"", "push: true", "[new branch]"}, {"sandbox: {type: none}", "push: true", "[new branch]"}} {
		t.Run(c[0]+c[1], func(t *testing.T) {
			f, server, _ := gitFleet(t, c[0], c[1])
			f.StartWorker(worker.Options{})
			// More than git sends in one piece.
			contains(t, cloneOf(f, "s", server.URL, "").Turn("head -c 1500000 /dev/urandom > new; git add new; git commit -qm New; git push origin HEAD:fix"), c[2])
			equal(t, server.Git("branch", "--list", "fix") != "", c[1] == "push: true")
		})
	}
}

func TestATerminalClonesAndHasTheGateToo(t *testing.T) {
	f, server, _ := gitFleet(t, "", "")
	f.StartWorker(worker.Options{})
	terminal := cloneOf(f, "s", server.URL, "").Open("shell", "")
	server.Commit("main", map[string]string{"edited": "pulled\n"})
	terminal.Keys("git pull -q; echo [$(cat edited)]; curl -s http://a.invalid\r")
	terminal.AwaitText("[pulled]")
	terminal.AwaitText("add public or a.invalid")
}

func TestAFailedCloneNamesItsCauseAndIsTriedAgain(t *testing.T) {
	f, server, _ := gitFleet(t, "", "")
	f.StartWorker(worker.Options{})
	fails := func(s *testenv.Session, cause string) {
		t.Helper()
		contains(t, s.Fails(s.Say("true"), schema.CodeWorkspaceFailed).Error.Message, cause)
		equal(t, len(listFiles(t, f, s.ID, "")), 0)
	}
	fails(cloneOf(f, "missing", server.Prefix+"missing.git", ""), "not found")
	fails(cloneOf(f, "unlisted", strings.Replace(server.URL, "acme", "other", 1), ""), "to sandbox.network")
	late := cloneOf(f, "late", server.URL, "late")
	fails(late, "couldn't find remote ref late")
	_, err := f.Client.Diff(testenv.Context(t), "late")
	equal(t, schema.CodeOf(err), schema.CodeNotReady)
	server.Branch("late", "main")
	equal(t, late.Turn("cat kept"), "kept\n")

	server.Git("symbolic-ref", "HEAD", "refs/heads/nowhere")
	fails(cloneOf(f, "headless", server.URL, ""), "give a ref")
	check(t, os.WriteFile(server.TokenFile, []byte("made-up-and-expired"), 0o600))
	fails(cloneOf(f, "expired", server.URL, ""), "wants a token")
}

func TestAnEmptyRepositoryIsDiffedAgainstNothing(t *testing.T) {
	f, server, _ := gitFleet(t, "", "")
	server.Git("update-ref", "-d", "refs/heads/main")
	f.StartWorker(worker.Options{})
	cloneOf(f, "s", server.URL, "").Turn("echo first > file")
	contains(t, diffOf(t, f, "s").Patch, "new file", "+first")
}

func TestACloneThatIsCutLeavesNothingAndIsMadeAgain(t *testing.T) {
	f, server, _ := gitFleet(t, "", "")
	data := t.TempDir()
	w := f.StartWorker(worker.Options{DataDir: data})
	s := cloneOf(f, "s", server.URL, "")

	stall := server.StallNextFetch()
	sent := s.Say("true")
	testenv.Receive(t, stall.Begun)
	s.Do(&schema.Interrupt{Turn: sent.ID}, applied)
	s.Ending(sent, cancelled)
	testenv.Receive(t, stall.Abandoned)

	stall = server.StallNextFetch()
	sleeper := testenv.NewSleeper()
	sent = s.Say("cat kept > unsaved; " + string(sleeper))
	testenv.Receive(t, stall.Begun)
	equal(t, len(listFiles(t, f, "s", "")), 0)
	w.Kill()
	w = f.StartWorker(worker.Options{DataDir: data})
	sleeper.Await(t, 1)
	equal(t, fmt.Sprint(diffOf(t, f, "s").Files), "[unsaved]")

	// No checkpoint has the clone yet.
	fork := f.Session("fork", "shell")
	fork.Do(&schema.Create{Settings: schema.Settings{ForkOf: "s"}}, applied)
	equal(t, fork.Turn("echo *"), "edited gone kept\n")
	w.Kill()
	check(t, os.RemoveAll(filepath.Join(data, "sessions")))
	f.StartWorker(worker.Options{DataDir: data})
	s.Fails(sent, schema.CodeWorkerLost)
	equal(t, s.Turn("echo *"), "edited gone kept\n")
}

// fingerprint covers every name, time and byte, those of .git too.
const fingerprint = `{ find . -printf '%p %T@ %m\n' | sort; find . -type f | sort | xargs -d '\n' cat; } | sha256sum`

func TestTheDiffHasEveryChangeAndMakesNone(t *testing.T) {
	for _, sandbox := range []string{"bubblewrap", "none"} {
		t.Run(sandbox, func(t *testing.T) {
			f, server, base := gitFleet(t, "sandbox: {type: "+sandbox+"}", "")
			f.StartWorker(worker.Options{})
			s := cloneOf(f, "s", server.URL, "")
			tree := s.Turn(`echo committed > 'néw file'; echo 1 > forced.log; git add -f . ; git commit -qm First
				echo new > edited; rm gone; chmod -x kept; ln -s kept link; : > empty; echo 1 > ignored.log
				printf '\0\1\377' > binary; printf 'caf\351\r\n' > latin
				mkdir -p ïnner/most; echo 1 > ïnner/most/file
				git add -A; git write-tree; git reset -q; git init -q ïnner; git init -q ïnner/most
				git update-index --assume-unchanged edited; git config diff.noprefix true; git config diff.external false`)
			before := s.Turn(fingerprint)
			diff := diffOf(t, f, "s")
			equal(t, s.Turn(fingerprint), before)
			equal(t, diff.Base, base)
			equal(t, strings.Join(diff.Files, ","), "binary,edited,empty,forced.log,gone,kept,latin,link,néw file,ïnner/most/file")
			equal(t, server.Apply(base, diff.Patch)+"\n", tree)

			s.Turn("rm -rf .git")
			_, err := f.Client.Diff(testenv.Context(t), "s")
			contains(t, fmt.Sprint(err), "workspace_failed", "no longer in the workspace")
		})
	}
}

func TestADiffRunsNothingThatASubmodulesSettingsName(t *testing.T) {
	f, server, _ := gitFleet(t, "sandbox: {type: none}", "")
	f.StartWorker(worker.Options{})
	s, witness := cloneOf(f, "s", server.URL, ""), filepath.Join(t.TempDir(), "ran")
	s.Turn(`for sub in sub 'süb 2'; do git init -q "$sub"; touch "$sub/file"; git -C "$sub" add .; git -C "$sub" -c user.name=n -c user.email=e commit -qm m; git add "$sub"; done
		for sub in sub 'süb 2'; do git -C "$sub" config core.fsmonitor 'touch ` + witness + `; false'; done; echo new > added`)
	equal(t, strings.Join(diffOf(t, f, "s").Files, ","), "added,sub/file,süb 2/file")
	_, err := os.Stat(witness)
	equal(t, os.IsNotExist(err), true)
}

func TestALargeDiffSurvivesParkingAndMovingAndGoesWithItsSession(t *testing.T) {
	f, server, base := gitFleet(t, "", "")
	first := f.StartWorker(worker.Options{ParkAfter: time.Millisecond})
	s := f.Session("s", "shell")
	tree := s.Ending(s.Send(&schema.Message{Settings: cloning(server.URL, "").Settings, Text: `head -c 1500000 /dev/urandom > large; touch $(printf '%0200d\n' {1..400})
		git add -A; git commit -q --amend -m Rewritten; git update-ref refs/remotes/origin/main HEAD; git write-tree`}), completed).Text
	released := s.Await(schema.EventSessionReleased)
	first.Drain()
	testenv.Receive(t, first.Done)
	server.Commit("main", map[string]string{"edited": "later\n"})
	f.StartWorker(worker.Options{})
	diff := diffOf(t, f, "s")
	equal(t, s.Info().LastSeq, released.Seq)
	equal(t, fmt.Sprint(diff.Base, len(diff.Files)), base+"401")
	equal(t, server.Apply(base, diff.Patch)+"\n", tree)

	equal(t, s.Turn("rm large 0*; cat edited"), "old\n")
	equal(t, diffOf(t, f, "s").Patch, "")
	s.Do(&schema.Delete{}, applied)
	testenv.Eventually(t, func() error {
		if left := subjects(t, f, "OBJ_DROVER_BLOBS", ">"); len(left) > 0 {
			return fmt.Errorf("blobs are left: %v", left)
		}
		return nil
	})
}

func TestASandboxsTokenDiesWithIt(t *testing.T) {
	f, server, _ := gitFleet(t, "", "")
	f.StartWorker(worker.Options{})
	s := f.Session("s", "shell")
	fetch := `curl -s -H @token "$http_proxy/` + strings.Replace(server.URL, ":/", "", 1) + `/info/refs?service=git-upload-pack" | cat -v`
	contains(t, s.Turn("git config --get-urlmatch http.extraHeader $http_proxy > token; "+fetch), "refs/heads/main")
	s.Do(&schema.Stop{}, applied)
	contains(t, s.Turn(fetch), "lacks this sandbox's token")
}
