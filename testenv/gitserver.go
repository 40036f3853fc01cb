package testenv

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/testenv/programs"
)

// GitServer is one private repository, served on loopback by git http-backend.
// It takes pushes, and starts with no commit and main as its default branch.
type GitServer struct {
	// URL is the repository's. It starts with Prefix, which ends in a slash.
	URL, Prefix string
	// Token is the password that every request needs, under any user name.
	// TokenFile holds it.
	Token, TokenFile string

	t        testing.TB
	git, dir string
	stall    atomic.Pointer[Stall]
}

// Stall is a fetch that gets no answer.
type Stall struct{ Begun, Abandoned chan struct{} }

// StartGitServer serves until the test ends.
func StartGitServer(t testing.TB) *GitServer {
	t.Helper()
	root := t.TempDir()
	g := &GitServer{
		Token: "made-up-" + rand.Text(), TokenFile: filepath.Join(t.TempDir(), "token"),
		t: t, git: programs.Need(t, "git"), dir: filepath.Join(root, "acme", "app.git"),
	}
	if err := errors.Join(os.MkdirAll(g.dir, 0o755), os.WriteFile(g.TokenFile, []byte(g.Token+"\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	g.Git("init", "--bare", "--initial-branch=main")
	g.Git("config", "http.receivepack", "true")
	backend := &cgi.Handler{
		Path: g.git, Args: []string{"http-backend"}, Dir: root, Stderr: t.Output(),
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != g.Token {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "this repository is private", http.StatusUnauthorized)
			return
		}
		// Git sends a large body in chunks, which CGI cannot take.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		if stall := g.stall.Load(); stall != nil && r.Method == http.MethodPost && g.stall.CompareAndSwap(stall, nil) {
			close(stall.Begun)
			<-r.Context().Done()
			close(stall.Abandoned)
			return
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	g.Prefix = server.URL + "/acme/"
	g.URL = g.Prefix + "app.git"
	return g
}

// Commit adds or replaces files, all executable, on a branch, and returns the
// commit's hash. A branch that does not exist starts empty.
func (g *GitServer) Commit(branch string, files map[string]string) string {
	g.t.Helper()
	ref := "refs/heads/" + branch
	env := []string{"GIT_INDEX_FILE=" + filepath.Join(g.t.TempDir(), "index"), "GIT_WORK_TREE=" + WriteFiles(g.t, files)}
	var parents []string
	if tip := g.Git("for-each-ref", "--format=%(objectname)", ref); tip != "" {
		g.run(env, "read-tree", tip)
		parents = []string{"-p", tip}
	}
	g.run(env, "add", "--force", "--ignore-removal", ":/")
	commit := g.Git(append([]string{"commit-tree", "-m", "Change files", g.run(env, "write-tree")}, parents...)...)
	g.Git("update-ref", ref, commit)
	return commit
}

// Branch starts a branch at a revision.
func (g *GitServer) Branch(name, revision string) {
	g.t.Helper()
	g.Git("branch", name, revision)
}

// Tag gives a revision an annotated tag.
func (g *GitServer) Tag(name, revision string) {
	g.t.Helper()
	g.Git("tag", "-m", name, name, revision)
}

// Clone makes a fresh clone, and returns its folder.
func (g *GitServer) Clone() string {
	g.t.Helper()
	dir := g.t.TempDir()
	g.Git("clone", "--no-hardlinks", g.dir, dir)
	return dir
}

// StallNextFetch holds the next fetch, after its first request, until its client has gone.
func (g *GitServer) StallNextFetch() *Stall {
	stall := &Stall{make(chan struct{}), make(chan struct{})}
	g.stall.Store(stall)
	return stall
}

// Apply gives a patch to git apply in a fresh clone at a revision, and returns the
// hash of the tree that results.
func (g *GitServer) Apply(revision, patch string) string {
	g.t.Helper()
	clone := g.Clone()
	g.Git("-C", clone, "checkout", "--detach", revision)
	g.Git("-C", clone, "apply", filepath.Join(WriteFiles(g.t, map[string]string{"patch": patch}), "patch"))
	g.Git("-C", clone, "add", "--all", "--force")
	return g.Git("-C", clone, "write-tree")
}

// Git runs git in the bare repository, and returns its trimmed output.
func (g *GitServer) Git(args ...string) string {
	g.t.Helper()
	return g.run(nil, args...)
}

func (g *GitServer) run(env []string, args ...string) string {
	g.t.Helper()
	var complaint strings.Builder
	command := exec.Command(g.git, args...)
	command.Dir, command.Stderr = g.dir, &complaint
	command.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
	}, env...)
	output, err := command.Output()
	if err != nil {
		g.t.Fatalf("git %s: %v\n%s", args[0], err, &complaint)
	}
	return strings.TrimSpace(string(output))
}
