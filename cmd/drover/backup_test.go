package main

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
)

func TestABackupIsRestoredUnderTheWorkerRoleAndAStaleWatchFails(t *testing.T) {
	u, server := newUser(t), testenv.StartSecured(t)
	u = u.with("DROVER_NATS="+server.URL, "DROVER_TLS_CA="+server.Cert)
	operator, client := u.with("DROVER_CREDS="+server.Creds(testenv.RoleWorker)), u.with("DROVER_CREDS="+server.Creds(testenv.RoleClient))
	file := filepath.Join(t.TempDir(), "backup")
	operator.run(3, "backup", file).says("has no fleet")
	operator.startWorker()
	client.run(0, "run", "--agent", "shell", "--session", "s", "echo early > file")

	client.run(2, "backup", file).says("forbidden")
	operator.run(0, "backup", file).prints("backed up 1 session as of")
	client.run(2, "backup", file).says("forbidden")
	if left, _ := os.ReadDir(filepath.Dir(file)); len(left) != 1 {
		t.Errorf("failed backups have left %v", left)
	}
	client.run(0, "send", "s", "--wait", "echo late >> file")
	late := strconv.FormatUint(decode[schema.Info](client.run(0, "show", "s", "--json"))[0].LastSeq, 10)

	streamed := u.write("streamed", operator.run(0, "backup", "-").stdout.String())
	u.run(0, "restore", "--check", streamed).prints("the backup is whole: 1 session")
	whole, err := os.ReadFile(file)
	check(t, err)
	operator.run(2, "restore", u.write("cut", string(whole[:len(whole)-9])), "--fleet", "copy").says("truncated")
	operator.run(2, "restore", file).says("is running")
	client.run(2, "restore", file).says("forbidden")

	// The roles are for the fleet drover, but the worker's reaches any.
	operator = operator.with("DROVER_FLEET=copy")
	operator.run(0, "restore", file).prints("restored 1 session")
	operator.run(2, "restore", file).says("holds data")
	operator.startWorker()
	operator.run(0, "watch", "s", "--no-follow").prints("session.restored", "from the backup of")
	operator.run(2, "watch", "s", "--after", late).says("restored")
	operator.run(2, "watch", "s", "--no-follow", "--after", late).says("restored")
	operator.run(0, "send", "s", "--wait", "cat file").printed("early\n")
}

func TestUploadsListsWhatRmRemoves(t *testing.T) {
	u, server := newUser(t), testenv.StartServer(t)
	u = u.with("DROVER_NATS=" + server.URL)
	testenv.Dial(t, bus.Options{URL: server.URL})
	client, err := bus.Connect(bus.Options{URL: server.URL})
	check(t, err)
	defer client.Close()
	blob, err := client.Upload(testenv.Context(t), "never", make([]byte, 2048))
	check(t, err)
	u.run(0, "uploads").prints("never", "2KiB", blob.ID)
	u.startWorker()
	u.run(0, "rm", "never").printed("noop\n")
	u.run(0, "uploads").neverShows("never")
}
