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

// readFile gives a file's text, its bytes in hex, or the code of the refusal.
func readFile(t *testing.T, f *testenv.Fleet, session, path string) string {
	t.Helper()
	file, err := f.Client.File(testenv.Context(t), session, schema.FileQuery{Path: path})
	switch {
	case err != nil:
		return string(schema.CodeOf(err))
	case file.Text != nil:
		return *file.Text
	default:
		return fmt.Sprintf("%x", file.Data)
	}
}

func listFiles(t *testing.T, f *testenv.Fleet, session, path string) (names []string) {
	t.Helper()
	for query := (schema.FilesQuery{Path: path}); ; {
		page, err := f.Client.Files(testenv.Context(t), session, query)
		check(t, err)
		for _, entry := range page.Entries {
			names = append(names, entry.Name+":"+string(entry.Type))
		}
		if query.Cursor = page.Cursor; page.Cursor == "" {
			return names
		}
	}
}

func TestFilesAreReadLiveAndCannotLeadOutOfTheWorkspace(t *testing.T) {
	f := newFleet(t)
	f.StartWorker(worker.Options{})
	f.StartWorker(worker.Options{})
	s := f.Session("s", "shell")
	s.Do(&schema.Create{}, applied)
	equal(t, len(listFiles(t, f, "s", "")), 0)
	sleeper := testenv.NewSleeper()
	s.Say(`mkdir sub many; echo héllo > sub/text; printf '\xff\x00' > bytes; : > empty; mkfifo pipe; head -c 600000 /dev/zero > large
		ln -s sub/text near; ln -s /etc/passwd absolute; ln -s ../token up; touch many/{1..1100}; ` + string(sleeper))
	sleeper.Await(t, 1)
	equal(t, strings.Join(listFiles(t, f, "s", "/workspace"), " "),
		"absolute:link bytes:file empty:file large:file many:folder near:link pipe:other sub:folder up:link")
	equal(t, len(listFiles(t, f, "s", "many")), 1100)
	for path, want := range map[string]string{
		"sub/text": "héllo\n", "/workspace/sub/../near": "héllo\n", "bytes": "ff00", "empty": "", "large": "too_large", "gone": "unknown_file",
		"pipe": "invalid", "sub": "invalid", "absolute": "invalid", "up": "invalid", "../token": "invalid", "/etc/passwd": "invalid",
	} {
		equal(t, path+" "+readFile(t, f, "s", path), path+" "+want)
	}
	piece, err := f.Client.File(testenv.Context(t), "s", schema.FileQuery{Path: "large", Offset: new(int64(599990))})
	check(t, err)
	equal(t, fmt.Sprint(len(piece.Data), piece.Size), "10 600000")
}

func TestAParkedSessionsFilesAreReadWithoutWakingIt(t *testing.T) {
	f := newFleet(t)
	first := f.StartWorker(worker.Options{ParkAfter: time.Millisecond})
	s := f.Session("s", "shell")
	s.Turn("echo saved > file")
	released := s.Await(schema.EventSessionReleased)
	equal(t, readFile(t, f, "s", "file"), "saved\n")
	drain(t, first)
	f.StartWorker(worker.Options{})
	equal(t, readFile(t, f, "s", "file"), "saved\n")
	equal(t, s.Info().LastSeq, released.Seq)

	s.Turn("echo changed > file")
	equal(t, readFile(t, f, "s", "file"), "changed\n")
}

func TestAConfiguredFolderIsTheDefaultAndTheBoundaryForAllAlike(t *testing.T) {
	f := newFleet(t)
	folder, err := filepath.EvalSymlinks(testenv.WriteFiles(t, map[string]string{"top": "top", "key": "s3cret", "sub/inner": "inner"}))
	check(t, err)
	check(t, os.Symlink("key", filepath.Join(folder, "alias")))
	f.Config = fmt.Sprintf("agents: {shell: {workspace: %q}}", folder)
	f.StartWorker(worker.Options{Hide: []string{filepath.Join(folder, "key")}})

	equal(t, f.Session("plain", "shell").Turn("cat top"), "top")
	for path, want := range map[string]string{"top": "top", "key": "invalid", "alias": "invalid"} {
		equal(t, readFile(t, f, "plain", path), want)
	}
	in := func(path string) *schema.Create {
		return &schema.Create{Settings: schema.Settings{Workspace: schema.Workspace{Path: path}}}
	}
	s := f.Session("s", "shell")
	s.Refused(in(filepath.Dir(folder)), schema.CodeInvalid)
	s.Do(in(folder+"/sub"), applied)
	equal(t, readFile(t, f, "s", folder+"/sub/inner")+readFile(t, f, "s", folder+"/top"), "innerinvalid")
	equal(t, s.Turn("ls"), "inner\n")
	terminal := s.Open("shell", "")
	terminal.Keys("echo [$(ls)]\r")
	terminal.AwaitText("[inner]")
}

func TestASessionCannotBringBackAWorkspaceThatIsConfiguredAway(t *testing.T) {
	f := newFleet(t)
	f.Config = "agents: {shell: {workspace: none}}"
	f.StartWorker(worker.Options{})
	s := f.Session("s", "shell")
	s.Refused(&schema.Create{Settings: schema.Settings{Workspace: schema.Workspace{Path: t.TempDir()}}}, schema.CodeUnsupported)
	contains(t, s.Turn("touch file"), "Read-only")
	equal(t, resources(t, f, "s", schema.ResourcesQuery{}), "")
	equal(t, readFile(t, f, "s", "file"), "unsupported")
	s.Refused(&schema.TerminalOpen{TerminalName: mainShell}, schema.CodeUnsupported)
}
