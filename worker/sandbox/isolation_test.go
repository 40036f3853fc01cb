package sandbox_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/testenv/programs"
	"github.com/drover/drover/worker/sandbox"
)

func refused(t *testing.T, policy sandbox.Policy, want string) {
	t.Helper()
	s, err := sandbox.Start(t.Context(), policy)
	if err == nil {
		s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestCheckSaysWhatIsMissing(t *testing.T) {
	programs.Bubblewrap(t)
	must(t, sandbox.Check(t.Context()))
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	if err := sandbox.Check(t.Context()); err == nil || !strings.Contains(err.Error(), "install the package bubblewrap") {
		t.Errorf("with no bwrap: %v", err)
	}
	must(t, os.WriteFile(filepath.Join(dir, "bwrap"), []byte("#!/bin/sh\necho 'bwrap: not permitted' >&2; exit 1"), 0o700))
	if err := sandbox.Check(t.Context()); err == nil || !strings.Contains(err.Error(), "bwrap: not permitted; ") {
		t.Errorf("with a bwrap that fails: %v", err)
	}
}

func TestProcessesAreAnOrdinaryUserInTheirOwnNamespaces(t *testing.T) {
	s := start(t, newPolicy(t, true))
	expect(t, s, "id -un; id -u; echo ~agent $HOME $PWD $PPID $HOSTNAME; cat /proc/self/oom_score_adj",
		"agent\n1000\n/home/agent /home/agent /workspace 1 sandbox\n1000")
	expect(t, s, `grep -E '^Cap' /proc/self/status | cut -f2 | sort -u; grep NoNewPrivs /proc/self/status`, "0000000000000000\nNoNewPrivs:\t1")
	for _, kind := range []string{"pid", "mnt", "net", "ipc", "uts", "user"} {
		host, err := os.Readlink("/proc/self/ns/" + kind)
		must(t, err)
		if inside := output(t, s, "readlink /proc/self/ns/"+kind); inside == host || !strings.HasPrefix(inside, kind) {
			t.Errorf("inside is %s, and the host %s", inside, host)
		}
	}
}

func TestSessionSeesOnlyItsOwnFiles(t *testing.T) {
	policy, other := newPolicy(t, true), newPolicy(t, true)
	credentials := filepath.Join(tempDir(t), "worker.creds")
	write(t, credentials, "made up")
	s := start(t, policy)
	expect(t, start(t, other), "touch ~/other /workspace/other /tmp/other /dev/shm/other", "")
	expect(t, s, "touch ~/h w; find ~ /workspace /tmp /dev/shm -type f", "/home/agent/h\n/workspace/w")
	expect(t, s, "for f in /etc/shadow /etc/ssl/private /root /run /sys "+credentials+" "+other.Home+"; do [ -e $f ] && echo $f; done", "")
	expect(t, s, "for f in / /usr /etc /etc/passwd /dev /proc/sys/kernel/core_pattern; do [ -w $f ] && echo $f; done", "")
	for _, file := range []string{filepath.Join(policy.Home, "h"), filepath.Join(policy.Workspace, "w")} {
		_, err := os.Stat(file)
		must(t, err)
	}
}

func TestRootsSandboxCannotChangeTheKernel(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs a worker that runs as root")
	}
	expect(t, start(t, newPolicy(t, true)), "find /proc -path '/proc/[0-9]*' -prune -o -type f -writable -print; unshare -U true 2>/dev/null; echo $?", "1")
}

func TestHostsLoopbackIsOutOfReach(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	dial := "(: >/dev/tcp/" + strings.Replace(listener.Addr().String(), ":", "/", 1) + ") 2>/dev/null; echo $?"
	expect(t, start(t, newPolicy(t, false)), dial, "0")
	expect(t, start(t, newPolicy(t, true)), dial, "1")
}

func TestSupervisorIsOutOfReach(t *testing.T) {
	t.Setenv("CANARY", "xyz")
	policy := newPolicy(t, true)
	policy.Deadline, policy.Env = newDeadline(t, time.Hour), []string{"TOKEN=xyz"}
	s := start(t, policy)
	expect(t, s, "for f in /proc/1/{fd/{3..9},exe,mem,environ,root}; do (: <$f) 2>/dev/null && echo $f; done; grep -c xyz /proc/1/cmdline", "0")
	expect(t, s, "[ $PPID = 1 ] || exit; for s in TERM INT HUP QUIT ABRT SEGV STOP KILL; do kill -$s 1; done; kill -9 -1 2>/dev/null; echo sent", "sent")
	expect(t, s, "echo alive", "alive")
}

func TestMountsAreReadOnlyUnlessWritable(t *testing.T) {
	policy := newPolicy(t, true)
	tools, cache := tempDir(t), tempDir(t)
	write(t, filepath.Join(tools, "tool"), "tool")
	must(t, os.Symlink("tool", filepath.Join(tools, "link")))
	policy.Mounts = []sandbox.Mount{
		{Source: cache, Target: "/home/agent/.cache/shared", Writable: true},
		{Source: tools},
		{Source: filepath.Join(tools, "link"), Target: "/opt/tool"},
		{Source: "/bin/sh"},
	}
	s := start(t, policy)
	expect(t, s, "cat "+tools+"/tool /opt/tool; touch "+tools+"/new 2>/dev/null; echo $?; echo kept >~/.cache/shared/file", "tooltool1")
	if data, err := os.ReadFile(filepath.Join(cache, "file")); string(data) != "kept\n" {
		t.Errorf("got %q, %v", data, err)
	}
	must(t, s.Close())

	must(t, os.RemoveAll(filepath.Join(policy.Home, ".cache")))
	must(t, os.Symlink(tools, filepath.Join(policy.Home, ".cache")))
	refused(t, policy, "/home/agent/.cache is a symbolic link")
	policy.Mounts = []sandbox.Mount{{Source: filepath.Join(tools, "missing")}}
	refused(t, policy, "missing")
}

func TestLinkInsideAMountedFolderCanBeMountedToo(t *testing.T) {
	policy := newPolicy(t, true)
	tools, elsewhere := tempDir(t), tempDir(t)
	write(t, filepath.Join(elsewhere, "tool"), "tool")
	must(t, os.Symlink(filepath.Join(elsewhere, "tool"), filepath.Join(tools, "link")))
	policy.Mounts = []sandbox.Mount{{Source: filepath.Join(tools, "link")}, {Source: tools}}
	expect(t, start(t, policy), "cat "+tools+"/link", "tool")
}

func TestHiddenPathsStayUnseenInsideTheWorkspace(t *testing.T) {
	policy := newPolicy(t, true)
	data := filepath.Join(policy.Workspace, ".local", "share", "data")
	policy.KeepPath, policy.Home = true, filepath.Join(data, "home")
	write(t, filepath.Join(policy.Home, "mine"), "mine")
	write(t, filepath.Join(data, "other", "file"), "secret")
	write(t, filepath.Join(policy.Workspace, "worker.creds"), "secret")
	policy.Hide = []string{filepath.Join(data, "other"), data, filepath.Join(policy.Workspace, "worker.creds"), filepath.Join(data, "missing")}
	policy.Mounts = []sandbox.Mount{{Source: policy.Workspace, Target: "/again"}}
	s := start(t, policy)
	expect(t, s, "pwd; cat ~/mine; grep -rs secret . /again; ls .local/share/data", policy.Workspace+"\nmine")
	expect(t, s, "for f in .local .local/share .local/share/data worker.creds; do mv -T $f $f.moved 2>/dev/null && echo $f; done; touch .local/new", "")
}

func TestOwnFolderNeverCoversASystemMount(t *testing.T) {
	policy := newPolicy(t, true)
	policy.KeepPath, policy.Workspace = true, "/usr"
	s := start(t, policy)
	expect(t, s, "pwd; test -w /usr || echo read-only", "/workspace\nread-only")
	if s.Workspace() != "/workspace" {
		t.Errorf("the workspace is %s", s.Workspace())
	}
}

func TestOwnFolderBehindALinkIsRefused(t *testing.T) {
	bothModes(t, func(t *testing.T, policy sandbox.Policy) {
		link := filepath.Join(tempDir(t), "link")
		must(t, os.Symlink(filepath.Dir(policy.Workspace), link))
		policy.KeepPath, policy.Workspace = true, filepath.Join(link, filepath.Base(policy.Workspace))
		refused(t, policy, "symbolic link")
	})
}

func TestOwnFolderSwappedDuringTheStartIsRefused(t *testing.T) {
	policy := newPolicy(t, true)
	policy.KeepPath = true
	bin := t.TempDir()
	swap := "#!/bin/sh\nrmdir " + policy.Workspace + "; ln -s " + tempDir(t) + " " + policy.Workspace + "\nexec " + programs.Bubblewrap(t) + ` "$@"`
	must(t, os.WriteFile(filepath.Join(bin, "bwrap"), []byte(swap), 0o700))
	t.Setenv("PATH", bin)
	refused(t, policy, "replaced while the sandbox started")
}
